package core

import "time"

const (
	// A waiter spins for a few times the cost of being woken. It spins for longer
	// during a transfer, or if its last sleep turned out short: besides the wake-up, a
	// sleep costs whatever the core had in its caches.
	shortSpin = 100 * time.Microsecond
	longSpin  = 2 * time.Millisecond

	// Idle rounds of progress between looks at the clock.
	roundsPerLook = 128
	// How often a spinner offers its CPU to other threads.
	threadYieldEvery = 5 * time.Microsecond
	// It offers its processor to other goroutines after this long, and each time the
	// wait has doubled. With several processors that is seldom needed, and wakes a thread.
	onlyProcessorYield = 25 * time.Microsecond
	anyProcessorYield  = 400 * time.Microsecond
	// A sched_yield that takes this long has let another thread run.
	contendedYield = 2 * time.Microsecond
	// After one, this many yields come without spinning first.
	crowdedYields = 16
	yieldsPerLook = 8
	// Others' turns count for this little, as they cost this rank no CPU.
	othersDiscount = 32
)

// pace is the driver's sense of how long it has had nothing to do.
type pace struct {
	rounds                  int
	since, lastLook         time.Duration // since is 0 until the first look
	spun                    time.Duration
	nextThread, nextRoutine time.Duration // yields, by spun
	firstRoutine            time.Duration
	crowded                 int
	patient                 bool
}

func newPace(processors int) pace {
	if processors == 1 {
		return pace{firstRoutine: onlyProcessorYield}
	}
	return pace{firstRoutine: anyProcessorYield}
}

func (p *pace) reset() { p.rounds, p.since = 0, 0 }

// due counts an idle round, and reports whether it is time for Engine.idle.
func (p *pace) due() bool {
	p.rounds++
	return p.rounds%roundsPerLook == 0 || p.crowded > 0
}

// woken learns from a sleep.
func (e *Engine) woken() {
	if p := &e.pace; p.since != 0 {
		p.patient = e.now()-p.since < longSpin
	}
}

// idle gives the CPU to whoever needs it, and reports whether to keep spinning.
func (e *Engine) idle() bool {
	p, t := &e.pace, e.now()
	if p.since == 0 {
		p.since, p.lastLook, p.spun = t, t, 0
		p.nextThread, p.nextRoutine = threadYieldEvery, p.firstRoutine
	}
	p.spun, p.lastLook = p.spun+t-p.lastLook, t
	limit := shortSpin
	if p.patient || e.transfers > 0 {
		limit = longSpin
	}
	if p.spun > limit && e.impatient.Len() == 0 {
		return false
	}
	if p.spun > p.nextRoutine || e.machine.Shared() {
		p.nextRoutine = 2 * p.spun
		e.machine.Check()
		if e.turnBegan = t; e.machine.Shared() {
			e.yield() // the peer may be the goroutine that has the long turns
		} else {
			e.yieldTurn()
		}
		t = e.now()
	}
	if p.spun > p.nextThread || p.crowded > 0 {
		p.nextThread = p.spun + threadYieldEvery
		e.yieldThread(t)
	}
	return true
}

// yieldThread offers the CPU to other threads, a few times if they have been taking it.
func (e *Engine) yieldThread(start time.Duration) {
	p := &e.pace
	yields, worked := 0, false
	for !worked && yields <= min(p.crowded, yieldsPerLook) {
		e.machine.YieldThread()
		yields, worked = yields+1, e.poll()
	}
	if took := e.now() - start; took < time.Duration(yields)*contendedYield {
		p.crowded = max(0, p.crowded-yields)
	} else if !worked || p.crowded > 0 {
		p.crowded = crowdedYields
		p.lastLook += took - max(took/othersDiscount, time.Duration(yields)*contendedYield/2)
	}
	if worked {
		p.reset()
	}
}
