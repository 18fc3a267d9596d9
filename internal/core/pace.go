package core

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A waiter spins for a few times the cost of being woken, and for longer
	// during a transfer, whose next step is sure to come.
	spinLimit         = 100 * time.Microsecond
	transferSpinLimit = time.Millisecond

	// Idle rounds of progress between looks at the clock.
	roundsPerLook = 64
	// How often a spinner offers its CPU to other threads, and to other goroutines.
	// The latter wakes an idle thread, if there is one, so it costs more.
	threadYieldEvery    = 4 * time.Microsecond
	goroutineYieldEvery = 40 * time.Microsecond
	// A sched_yield that takes this long has let another thread run.
	contendedYield = 2 * time.Microsecond
	// After one, this many yields come without spinning first.
	crowdedYields = 16
)

// enginesInProcess is above one in tests, where a rank's peers are goroutines.
var enginesInProcess atomic.Int32

// pace is the driver's sense of how long it has had nothing to do.
type pace struct {
	rounds                        int
	since                         time.Duration // 0 until the first look
	threadYield, goroutineYielded time.Duration
	crowded                       int
}

func (p *pace) reset() { p.rounds, p.since = 0, 0 }

// due counts an idle round, and reports whether it is time for Engine.idle.
func (p *pace) due() bool {
	p.rounds++
	return p.rounds%roundsPerLook == 0 || p.crowded > 0
}

// idle gives the CPU to whoever needs it, and reports whether to keep spinning.
func (e *Engine) idle() bool {
	p, t := &e.pace, now()
	if p.since == 0 {
		p.since, p.threadYield, p.goroutineYielded = t, t, t
	}
	limit := spinLimit
	if e.transfers > 0 {
		limit = transferSpinLimit
	}
	if t-p.since > limit && e.impatient.Len() == 0 {
		return false
	}
	if t-p.goroutineYielded > goroutineYieldEvery || enginesInProcess.Load() > 1 {
		e.poller.Check()
		e.yield()
		t = now()
		p.goroutineYielded = t
	}
	if t-p.threadYield > threadYieldEvery || p.crowded > 0 {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		if p.threadYield = now(); p.threadYield-t > contendedYield {
			p.crowded = crowdedYields
		} else {
			p.crowded = max(0, p.crowded-1)
		}
	}
	return true
}
