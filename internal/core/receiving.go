package core

import (
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

// A receiving is a matched rendezvous, on the receiving side. It is the
// rendezvous.Port of its machine, and is in peer.receivings until release. It ends only by the
// machine's Finish, or once the link is fenced; it cannot be cancelled.
type receiving struct {
	peer    *peer
	seq     uint64
	op      *op
	pulled  *message // instead of op
	buf     []byte
	machine rendezvous.Receiver
	own     part
	flags   wire.Flags // They are for its Taken.
}

func (p *peer) newReceiving(seq uint64, o *op, buf []byte, flags wire.Flags) *receiving {
	r := p.engine.spare.receivings.Get()
	r.peer, r.seq, r.op, r.buf, r.flags = p, seq, o, buf, flags
	enter(&p.receivings, seq, r)
	p.engine.transfers++
	return r
}

// begin takes the first step that an RTS calls for.
func (r *receiving) begin(rts *wire.Control) error {
	if r.op != nil {
		r.op.site.Advice().SawCompute(selector.Sending, rts.Compute)
	}
	r.learn(rts)
	return r.machine.Start(r, len(r.buf), rts)
}

// handle takes a later record from the sender.
func (r *receiving) handle(record *wire.Control) error {
	if record.Kind != wire.Written {
		r.learn(record)
	}
	return r.machine.Handle(record)
}

// learn notes what the selector will want to know of the transfer that a record announces.
func (r *receiving) learn(announcement *wire.Control) {
	r.own.shared = party(announcement).Shared
	if r.op != nil && rendezvous.Protocol(announcement.Protocol) == rendezvous.Cooperative {
		r.op.startCooperating(announcement.Flags&wire.Relay != 0)
	}
}

// Reads implements rendezvous.ReceiverPort, as do the methods up to Finish.
func (r *receiving) Reads(rts wire.Control) bool {
	m := r.op.asReceiver(len(r.buf))
	m.Sender = party(&rts)
	return r.peer.costs.Reads(&m)
}

func (r *receiving) Clearance() wire.Control {
	m := r.op.asReceiver(len(r.buf))
	cts := wire.Control{Compute: m.Receiver.Compute, Flags: r.op.preference(&m)}
	if r.op.sentRTR {
		cts.Flags |= wire.Crossed
	}
	return cts
}

func (r *receiving) PeerClaim(index int) rendezvous.Claim {
	claimer, ok := r.peer.fastPath.(transport.Claimer)
	if !ok || index >= transport.ClaimWords {
		return rendezvous.Claim{}
	}
	return rendezvous.Claim{Word: claimer.ClaimWord(false, index), Seq: r.seq}
}

func (r *receiving) Volunteer() { r.peer.volunteer(&r.own, &r.machine) }

func (r *receiving) Post(record wire.Control) {
	record.Seq = r.seq
	if o := r.op; record.Kind == wire.Taken {
		record.Length, record.Flags = int(r.own.work), r.flags
		if o != nil && o.history != nil && !o.blocking {
			record.Compute = o.usualCompute()
		}
	}
	r.peer.post(&record)
}

func (r *receiving) Expose() (wire.Region, wire.Flags) {
	return r.peer.expose(&r.op.region, r.buf, true)
}

func (r *receiving) Move(source wire.Region, from, to int) {
	r.peer.startPart(&r.own, &r.machine, false, r.seq, r.buf, source, from, to)
}

func (r *receiving) Finish() {
	o, pulled, buf := r.op, r.pulled, r.buf
	if o != nil && len(r.peer.sendings) == 0 { // In an exchange the time would be that of both directions.
		o.cooperated()
	}
	o.ran(r.machine.Protocol())
	r.release()
	if o != nil {
		o.finish(nil)
	} else {
		pulled.completed(buf, 0)
	}
}

func (r *receiving) release() {
	p := r.peer
	r.own.node.Remove()
	delete(p.receivings, r.seq)
	p.engine.transfers--
	*r = receiving{}
	p.engine.spare.receivings.Put(r)
}
