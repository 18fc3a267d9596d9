package core

import (
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/rendezvous"
)

// A completed send survives the end of its sender's process: any send where memory is shared,
// and elsewhere a small one, as far as the kernel sees to it. So such a send completes only when
// none of its records is left in private memory, and a receiver copies what a dead rank had staged.

// finishOnceSent ends a send that has made its last record.
func (o *op) finishOnceSent(protocol rendezvous.Protocol) {
	p := o.peer
	if p.rank == p.job.rank || !p.traits.Maps && len(o.buf) > smallLimit || p.hasSentAll() {
		o.finishSend(protocol)
		return
	}
	o.sentBy = protocol
	p.leaving.Push(&o.queued)
	p.markBusy()
}

// hasSentAll reports whether every record to p is in shared memory or with the kernel.
func (p *peer) hasSentAll() bool {
	if !p.up() || !p.backlog.Empty() {
		return false
	}
	if p.dirty {
		p.flush()
	}
	return !p.link.Buffered()
}

// finishLeaving ends the sends that finishOnceSent has kept.
func (p *peer) finishLeaving() {
	for p.leaving.Len() > 0 {
		p.leaving.First().Value.finishLeaving()
	}
}

func (o *op) finishLeaving() {
	protocol := o.sentBy
	o.queued.Remove()
	o.sentBy = rendezvous.Auto
	o.finishSend(protocol)
}

// salvage copies the messages that p had staged in shared memory. Its link is fenced.
func (p *peer) salvage() {
	if !p.traits.Maps || p.job.phase >= closing {
		return
	}
	_ = p.pullStaged() // what it cannot pull is lost, and fails its receive
	for _, r := range list.ByKey(p.receivings) {
		if r.machine.Protocol() != rendezvous.Hybrid || !r.own.node.Listed() {
			continue
		}
		outcome := transport.Advanced
		for outcome == transport.Advanced {
			outcome = p.link.Move(&r.own.move)
		}
		if outcome == transport.Finished {
			r.own.finish()
		}
	}
}
