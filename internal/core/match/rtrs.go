package match

import (
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/wire"
)

const (
	// MaxRTRs bounds the RTRs that one receiver has out at one sender.
	MaxRTRs = 1024
	// logLength bounds the envelopes that an RTR may cross and still be used.
	logLength = 64
)

type pendingRTR struct {
	node list.Node[*pendingRTR]
	turn int // it belongs to the envelope that finds its queue's count at this
	rtr  wire.Control
}

// RTRs numbers the envelopes that one rank sends to another, and works out
// which of them each RTR belongs to. Dropping an RTR is always safe, since the
// message then takes the usual way; pairing one wrongly corrupts a buffer.
type RTRs struct {
	sent     uint64
	len      int
	*pairing // nil until the first RTR, which most peers never send
}

type pairing struct {
	since uint64                  // the log begins after this envelope
	table table[*pendingRTR, int] // per key, the envelopes sent since its queue began
	spare list.Pool[pendingRTR]
	log   [logLength]uint64 // the keys of the latest envelopes
}

func envelopeKey(context, tag uint32) uint64 { return uint64(context)<<32 | uint64(tag) }

// Sent returns the number of the last envelope.
func (o *RTRs) Sent() uint64 { return o.sent }

// Add keeps an RTR, unless the envelope that it belongs to has left.
func (o *RTRs) Add(rtr *wire.Control) {
	if o.pairing == nil {
		o.pairing = &pairing{since: o.sent}
	}
	if rtr.Seq < o.since || rtr.Seq > o.sent || o.sent-rtr.Seq > logLength || o.len == MaxRTRs {
		return
	}
	key, ahead := envelopeKey(rtr.Context, rtr.Tag), rtr.Offset
	for seq := rtr.Seq + 1; seq <= o.sent; seq++ {
		if o.log[seq%logLength] == key {
			ahead--
		}
	}
	if ahead < 0 {
		return
	}
	q, f := o.table.obtain(key), o.spare.Get()
	f.node.Value, f.turn, f.rtr = f, q.state+ahead, *rtr
	q.Push(&f.node)
	o.len++
}

// Peek returns the RTR of the next envelope with this context and tag, or nil.
// It is valid until the next call of Add.
func (o *RTRs) Peek(context, tag uint32) *wire.Control {
	if o.len == 0 {
		return nil
	}
	q := o.table.find(envelopeKey(context, tag))
	if q == nil || q.First().Value.turn != q.state {
		return nil
	}
	return &q.First().Value.rtr
}

// Number counts an envelope as it enters the channel. That uses up its RTR, if it has one.
func (o *RTRs) Number(context, tag uint32) {
	o.sent++
	if o.pairing != nil {
		o.pass(context, tag)
	}
}

func (o *RTRs) pass(context, tag uint32) {
	key := envelopeKey(context, tag)
	o.log[o.sent%logLength] = key
	if o.len == 0 {
		return
	}
	q := o.table.find(key)
	if q == nil {
		return
	}
	if q.First().Value.turn <= q.state {
		o.dropFirst(q)
	}
	q.state++
	if q.Len() == 0 {
		o.table.drop(q)
	}
}

// Withdraw forgets the RTRs with this context and tag.
func (o *RTRs) Withdraw(context, tag uint32) {
	if o.len == 0 {
		return
	}
	if q := o.table.find(envelopeKey(context, tag)); q != nil {
		for q.Len() > 0 {
			o.dropFirst(q)
		}
		o.table.drop(q)
	}
}

func (o *RTRs) dropFirst(q *queue[*pendingRTR, int]) {
	f := q.First().Value
	f.node.Remove()
	o.spare.Put(f)
	o.len--
}
