package core

import "time"

// While calls keep coming the background goroutine only looks in after a nap, and
// peers need not ring. Naps lengthen, since each look takes the CPU from someone.
const (
	shortestNap = time.Millisecond
	longestNap  = 4 * time.Millisecond
	// With more threads than CPUs a look costs several switches, and a rank waits for
	// its turn that long anyway.
	crowdedNap = 32 * time.Millisecond
)

type backgroundState struct {
	called      bool // a call has come since the last look
	hurried     bool // progress is wanted without the delay of a nap
	listening   bool // asleep until a transport has something
	interrupted bool // about to look anyway
	stopped     bool
	nap         time.Duration
}

// background makes progress when nobody else does. It ends with the engine.
func (e *Engine) background() {
	defer close(e.backgroundDone)
	e.contend()
	for !e.stopped {
		listen := e.look()
		if e.stopped {
			break
		}
		limit := e.nap
		if listen {
			limit = e.nextTimeout()
		}
		e.listening, e.interrupted = listen, false
		e.machine.Limit(limit)
		e.mu.Unlock()
		e.machine.Sleep(listen)
		e.contend()
		e.listening, e.interrupted = false, true
	}
	e.mu.Unlock()
}

// look does what needs doing, and reports whether the transports are armed.
func (e *Engine) look() (armed bool) {
	active := e.called
	e.called = false
	for worked := false; !e.stopped; {
		e.machine.Check()
		e.judgeSuspects()
		e.reviewStalls()
		for e.driver == nil && e.waking == 0 && !e.stopped && e.progress() {
			if worked = true; e.parked.Len() > 0 && e.waking == 0 {
				e.unpark(e.parked.Last().Value) // more is likely to follow, and it can spin for that
			}
			e.breathe()
		}
		e.flush()
		awaited := e.parked.Len() > 0 || e.watchers > 0
		needed := awaited || e.hurried || e.busy.Len() > 0 || worked && e.transfers > 0
		if e.driver != nil || e.waking > 0 || !needed && (active || worked) {
			e.lengthenNap(awaited)
			return false
		}
		if e.nap = 0; e.arm() {
			e.hurried = e.hurried && e.transfers > 0
			return true
		}
		e.breathe()
	}
	return false
}

func (e *Engine) lengthenNap(awaited bool) {
	switch {
	case awaited:
		e.nap = shortestNap
	case e.driver != nil && e.pace.crowded > 0:
		e.nap = min(max(4*e.nap, longestNap), crowdedNap)
	default:
		e.nap = min(max(2*e.nap, shortestNap), longestNap)
	}
}

func (e *Engine) arm() bool {
	for _, s := range e.sources {
		if !s.Arm() {
			return false
		}
	}
	return true
}

// nextTimeout bounds a sleep, for the things that no descriptor announces.
func (e *Engine) nextTimeout() time.Duration {
	switch {
	case e.closing || e.impatient.Len() > 0:
		return shortestNap
	case len(e.fencing) > 0 || len(e.suspects) > 0 || e.reviewAt != 0:
		return 20 * time.Millisecond
	case e.milestone.reached != nil:
		return dialPatience / 4 // hundreds of starting ranks may share this CPU
	}
	return 0
}

// interrupt makes the background goroutine look now.
func (e *Engine) interrupt() {
	if !e.interrupted && !e.stopped {
		e.listening, e.interrupted = false, true
		e.machine.Interrupt()
	}
}

// hurry asks for progress without delay, from a goroutine that will not make it.
func (e *Engine) hurry() {
	e.hurried = true
	e.interrupt()
}
