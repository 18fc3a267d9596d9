package core

import (
	"github.com/tryst/tryst/internal/core/buffer"
	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/match"
	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// match returns the posted receive that an envelope from p belongs to, if any.
// The mailbox is nil if its communicator is closed and no receive took the message.
func (p *peer) match(context, tag uint32) (*op, *mailbox) {
	box := p.job.mailbox(context)
	if box == nil {
		return nil, nil
	}
	if r := box.posted.Match(match.Key{Source: int32(p.rank), Tag: int32(tag)}); r != nil {
		if r.Owner.observed {
			r.Owner.observeMatch(p, p.seen, p.job.checker.Latest(p.rank))
		}
		return r.Owner, box
	}
	if box.comm.closed {
		return nil, nil
	}
	return nil, box
}

// onEager takes a whole message. If data is a buffer from the pool, owned says so.
func (p *peer) onEager(envelope wire.Envelope, data []byte, owned bool) {
	p.seen++
	sync := envelope.Flags&wire.Sync != 0
	o, box := p.match(envelope.Context, envelope.Tag)
	switch {
	case o != nil && !sync && o.takesPlainly(len(data)):
		o.status = Status{Source: o.rank, Tag: int(envelope.Tag), Count: cpu.Copy(o.buf, data) >> (o.shift & 63)}
		o.markDone()
	case o != nil:
		copy(o.acceptEager(p, int(envelope.Tag), len(data)), data)
		o.finish(nil)
		if sync {
			p.post(&wire.Control{Kind: wire.Taken, Seq: p.seen})
		}
	case box != nil:
		m := p.newMessage(box, envelope.Tag, len(data))
		if !owned || p.wastes(len(data)) {
			kept := p.copyToKeep(data)
			if owned {
				p.engine.spare.buffers.Put(data)
			}
			data = kept
		}
		m.keep(data, wire.Charged)
		m.sync = sync
		if sync {
			enter(&p.announced, m.seq, m)
		}
		m.enqueue()
		return
	case sync:
		p.post(&wire.Control{Kind: wire.Refused, Seq: p.seen})
	}
	p.repay(len(data), 1)
	if owned {
		p.engine.spare.buffers.Put(data)
	}
}

// takesPlainly reports whether a message leaves accept and finish nothing special to do.
func (o *op) takesPlainly(length int) bool {
	return len(o.buf) <= smallLimit && o.peer != nil && length <= len(o.buf) && length&(1<<(o.shift&63)-1) == 0
}

// acceptEager is accept for a message that came without a rendezvous.
func (o *op) acceptEager(from *peer, tag, length int) []byte {
	if o.history != nil {
		o.history.RTRWanted(from.costs.Borderline(length))
	}
	return o.accept(from, tag, length)
}

// filling is an eager message whose pieces are arriving.
type filling struct {
	envelope wire.Envelope
	op       *op    // its receive, if that was posted in time
	buf      []byte // the receive's, or else one from the pool
	sum      *collective.Sum
	pooled   bool
	filled   int
}

// onLong matches the envelope of a message that comes in pieces. If that fails
// the message has not arrived yet: a probe must not see what a death could undo.
func (p *peer) onLong(long *wire.Control) error {
	f := &p.filling
	if f.buf != nil || long.Length == 0 || long.Length > min(p.window.Size-p.held.bytes, buffer.MaxPooled) {
		return errs.ErrMalformed
	}
	f.envelope = wire.Envelope{Context: long.Context, Tag: long.Tag}
	p.seen++
	f.op, _ = p.match(long.Context, long.Tag)
	if f.op == nil {
		p.seen-- // until its last piece
	} else {
		f.buf, f.sum = f.op.acceptEager(p, int(long.Tag), long.Length), f.op.sum
		if p.costs.Borderline(long.Length) {
			f.op.startCooperating(true)
		}
	}
	f.pooled = len(f.buf) < long.Length
	if f.pooled {
		f.buf = p.engine.spare.buffers.Get(long.Length)
	}
	return nil
}

// place returns where the next length bytes belong, or nil if they are not due.
func (f *filling) place(length int) []byte {
	if f.buf == nil || length > len(f.buf)-f.filled {
		return nil
	}
	f.filled += length
	return f.buf[f.filled-length : f.filled]
}

func (p *peer) filled() {
	f := p.filling
	p.filling = filling{}
	if f.op == nil {
		p.onEager(f.envelope, f.buf, true)
		return
	}
	if f.pooled {
		copy(f.op.buf, f.buf)
		p.engine.spare.buffers.Put(f.buf)
	}
	f.op.cooperated()
	f.op.finish(nil)
	p.repay(len(f.buf), 1)
}

// onRTS takes the envelope of a message whose bytes are still with the sender.
func (p *peer) onRTS(rts *wire.Control) error {
	p.seen++
	rts.Seq = p.seen
	protocol := rendezvous.Protocol(rts.Protocol)
	long, begun := rendezvous.IsValid(rts)
	if !long && (protocol != rendezvous.Eager || rts.Length > smallLimit) {
		return errs.ErrMalformed
	}
	if rts.Length <= p.traits.EagerLimit {
		p.window.Want() // With more credit it might have come eagerly.
	}
	o, box := p.match(rts.Context, rts.Tag)
	switch {
	case o != nil && long:
		if o.history != nil {
			o.history.RTRWanted(begun || protocol == rendezvous.SenderPut || protocol.Claims())
		}
		p.repay(0, 1)
		return p.newReceiving(rts.Seq, o, o.accept(p, int(rts.Tag), rts.Length), wire.Punctual).begin(rts)
	case begun:
		return rendezvous.ErrOutOfTurn
	case box == nil:
		p.repay(0, 1)
		p.post(&wire.Control{Kind: wire.Refused, Seq: rts.Seq})
		return nil
	}
	m := p.newMessage(box, rts.Tag, rts.Length)
	m.announce(rts)
	if o != nil {
		m.meet(o)
	} else {
		m.enqueue()
	}
	return nil
}
