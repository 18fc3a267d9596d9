package core

import "time"

// shortAbsence is less than it takes to wake another goroutine.
const shortAbsence = 20 * time.Microsecond

func (e *Engine) now() time.Duration { return e.machine.Now() }

// The absenceClock runs while the program is outside the calls that make
// progress, so that posting a batch of requests, or waiting for one after the
// other, does not look like computing. It stands unless a long request is pending,
// which keeps the real clock off the eager path.
type absenceClock struct {
	timedOps int
	absence  time.Duration
	leftAt   time.Duration // 0 during a call
}

// beginCall marks the start of a call that makes progress.
func (e *Engine) beginCall() {
	if e.leftAt != 0 {
		e.absence += e.now() - e.leftAt
		e.leftAt = 0
	}
}

// endCall marks its end.
func (e *Engine) endCall() {
	if e.timedOps > 0 {
		e.leftAt = e.now()
	}
}

func (o *op) startTiming() {
	o.timed, o.absence = true, o.engine.absence
	o.engine.timedOps++
}

// attended records that the program has come back for o.
func (o *op) attended() {
	if !o.timed {
		return
	}
	e := o.engine
	inCall := e.leftAt == 0
	e.beginCall()
	if o.history.WasAway(e.absence - o.absence); o.site != nil {
		o.site.advice.SawAway(o.side(), e.absence-o.absence)
	}
	o.timed = false
	if e.timedOps--; !inCall {
		e.endCall()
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
