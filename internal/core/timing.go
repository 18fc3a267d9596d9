package core

import "time"

// shortAbsence is less than it takes to wake another goroutine.
const shortAbsence = 20 * time.Microsecond

// attended records that the program has come back for o.
func (o *op) attended() {
	if !o.timed {
		return
	}
	o.timed = false
	computed := o.engine.sched.StopStopwatch(o.stopwatch)
	o.history.WasAway(computed)
	if o.site != nil {
		o.site.advice.SawAway(o.side(), computed)
	}
}

// away predicts how long the program will leave o alone.
func (o *op) away() time.Duration {
	if o.blocking || len(o.waiters) > 0 || o.history == nil {
		return 0
	}
	return o.usuallyAway()
}

// usuallyAway prefers a profile's word, since several calls may share a history.
func (o *op) usuallyAway() time.Duration {
	if o.site != nil && o.site.advice.Follows() {
		return o.site.advice.Away(o.side())
	}
	return o.history.Away()
}

// startCooperating returns the time at which a receive's transfer begins, or 0 if
// that would teach the selector nothing.
func (o *op) startCooperating() time.Duration {
	if o.history == nil || !o.blocking && len(o.waiters) == 0 || o.engine.shared(o.buf) {
		return 0
	}
	return o.engine.now()
}

// cooperated tells the selector how long that transfer took.
func (o *op) cooperated(since time.Duration, relayed bool, length int) {
	p, end := o.peer, o.engine.now()
	took := end - max(since, p.lastMoved) // in a stream, from the end of the one before
	if !relayed && p.costs.Borderline(length) {
		took += p.costs.Handshake()
	}
	p.lastMoved = end
	o.history.Cooperated(relayed, length, took)
}
