package core

import (
	"cmp"
	"time"

	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

// shortCompute is less than it takes to wake another goroutine.
const shortCompute = 20 * time.Microsecond

// attended records that the program has come back for o.
func (o *op) attended() {
	if !o.timed {
		return
	}
	o.timed = false
	computed := o.engine.sched.StopStopwatch(o.stopwatch)
	o.history.Computed(computed)
	o.site.Advice().SawCompute(o.side(), computed)
}

// expectedCompute predicts how long the program will leave o alone.
func (o *op) expectedCompute() time.Duration {
	if o.blocking || len(o.waiters) > 0 || o.history == nil {
		return 0
	}
	return o.usualCompute()
}

// usualCompute prefers a profile's word, since several calls may share a history.
func (o *op) usualCompute() time.Duration {
	if advice := o.site.Advice(); advice.Follows() {
		return advice.Compute(o.side())
	}
	return o.history.Compute()
}

// startCooperating begins to time a receive's transfer, unless that would teach the selector nothing.
func (o *op) startCooperating(relayed bool) {
	if o.history != nil && !o.engine.shared(o.buf) {
		o.since, o.relayed = o.engine.now(), relayed
	}
}

// cooperated tells the selector how long that transfer has taken, if it is being timed.
func (o *op) cooperated() {
	if o.since == 0 {
		return
	}
	p, end, length := o.peer, o.engine.now(), min(o.status.Count<<o.shift, len(o.buf))
	took := end - max(o.since, p.lastMoved) // In a stream it counts from the end of the one before.
	if !o.relayed && p.costs.Borderline(length) {
		took += p.costs.Handshake()
	}
	p.lastMoved, o.since = end, 0
	o.history.Cooperated(o.relayed, length, took)
}

func (o *op) side() selector.Side {
	if o.kind < recvOp {
		return selector.Sending
	}
	return selector.Receiving
}

// findHistory gives a long op its history.
func (o *op) findHistory() {
	peer := 0
	if o.peer != nil {
		peer = o.peer.serial
	}
	o.history = o.engine.history.History(o.side(), peer, o.tag, len(o.buf))
	o.site.Advice().Seed(o.side(), o.history)
}

// advise gives m the protocol that is forced or, failing that, advised.
func (o *op) advise(m *selector.Message) {
	m.Forced = cmp.Or(o.box.comm.job.forced, o.site.Advice().Protocol(&o.peer.costs, m))
}

// foundRTR tells a long send's advice about its RTR, which is nil if there is none.
func (o *op) foundRTR(rtr *wire.Control, m *selector.Message) {
	switch advice := o.site.Advice(); {
	case o.box.comm.job.forced != rendezvous.Auto:
	case rtr == nil:
		advice.Unannounced(&o.peer.costs, m, o.blocking)
	default:
		advice.SawFirst(selector.Receiving)
		advice.SawCompute(selector.Receiving, rtr.Compute)
	}
}

// ran notes the rendezvous that has carried o's message. A transfer may have no op.
func (o *op) ran(protocol rendezvous.Protocol) {
	if o != nil {
		o.site.Ran(protocol)
	}
}
