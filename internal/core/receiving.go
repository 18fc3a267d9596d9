package core

import (
	"time"

	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

// A receiving is a matched rendezvous, on the receiving side. It is the
// rendezvous.Port of its machine.
type receiving struct {
	peer    *peer
	seq     uint64
	op      *op
	pulled  *message // instead of op
	buf     []byte
	machine rendezvous.Receiver
	own     part

	// For a cooperative transfer that is being timed.
	since   time.Duration
	relayed bool
}

func (p *peer) newReceiving(seq uint64, o *op, buf []byte) *receiving {
	r := p.engine.spareReceivings.Get()
	r.peer, r.seq, r.op, r.buf = p, seq, o, buf
	r.machine = rendezvous.NewReceiver(r, len(buf))
	enter(&p.receivings, seq, r)
	p.engine.transfers++
	return r
}

// begin takes the first step that an envelope calls for.
func (r *receiving) begin(rts *wire.Control) error {
	if r.op != nil {
		r.op.site.Advice().SawAway(selector.Sending, rts.Away)
	}
	switch rts.Protocol {
	case wire.ReceiverPut:
		r.machine.AwaitPut()
	case wire.Cooperative:
		return r.cooperate(rts)
	case wire.Hybrid:
		r.machine.AwaitStaged()
	default:
		m := r.op.asReceiver(len(r.buf))
		if m.Sender = party(rts); rts.Protocol == wire.SenderGet && r.peer.costs.Pull(&m) {
			r.own.shared = m.Sender.Shared
			r.machine.Get(rts)
			return nil
		}
		cts := wire.Control{Away: m.Receiver.Away, Flags: r.op.preference(&m)}
		if r.op.offered {
			cts.Flags |= wire.Crossed
		}
		r.machine.Clear(cts)
	}
	return nil
}

func (r *receiving) onStaged(record *wire.Control) error {
	r.own.shared = party(record).Shared
	return r.machine.Staged(record.Region)
}

func (r *receiving) cooperate(announcement *wire.Control) error {
	r.own.shared = party(announcement).Shared
	r.relayed = announcement.Flags&wire.Relay != 0
	if r.op != nil {
		r.since = r.op.startCooperating()
	}
	return r.machine.Cooperate(announcement)
}

// Post implements rendezvous.Port, as do Expose, Move and Finish.
func (r *receiving) Post(record wire.Control) {
	record.Seq = r.seq
	if o := r.op; record.Kind == wire.Taken && o != nil && o.history != nil && !o.blocking {
		record.Away = o.usuallyAway()
	}
	r.peer.post(&record)
}

func (r *receiving) Expose() (wire.Region, wire.Flags) {
	return r.peer.expose(&r.op.region, r.buf, true)
}

func (r *receiving) Move(source wire.Region, from, to int) {
	r.peer.startPart(&r.own, r, false, r.seq, r.buf, source, from, to)
}

func (r *receiving) Finish() {
	o, pulled, buf := r.op, r.pulled, r.buf
	if r.since != 0 {
		o.cooperated(r.since, r.relayed, len(buf))
	}
	o.ran(r.machine.Protocol())
	r.release()
	if o != nil {
		o.finish(nil)
	} else {
		pulled.completed(buf, 0)
	}
}

func (r *receiving) moved() { r.machine.Moved() }

func (r *receiving) release() {
	p := r.peer
	r.own.node.Remove()
	delete(p.receivings, r.seq)
	p.engine.transfers--
	*r = receiving{}
	p.engine.spareReceivings.Put(r)
}
