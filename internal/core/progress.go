package core

import (
	"cmp"
	"time"

	"github.com/tryst/tryst/internal/core/sched"
)

// Progress implements sched.Work, as do the other exported methods of this file.
func (e *Engine) Progress() bool {
	worked := e.poll()
	if e.hasChores() {
		worked = e.chores(worked)
	}
	if len(e.dirty) > 0 {
		e.Flush()
		return true // records to self have just been delivered
	}
	return worked
}

// poll delivers what has arrived.
func (e *Engine) poll() (worked bool) {
	for _, s := range e.sources {
		worked = s.Poll() || worked
	}
	return worked
}

// hasChores reports whether there is work that no arrival will prompt.
func (e *Engine) hasChores() bool {
	return e.busy.Len()|e.stager.queued()|len(e.fencing) != 0
}

func (e *Engine) chores(worked bool) bool {
	for n := e.busy.First(); n != nil; {
		p := n.Value
		n = n.Next()
		worked = p.advance() || worked
	}
	if e.stager.queued() > 0 {
		worked = e.stage(worked) || worked
	}
	if len(e.fencing) > 0 {
		worked = e.reap() || worked
	}
	return worked
}

// Flush sends every queued record on its way.
func (e *Engine) Flush() {
	for len(e.dirty) > 0 {
		last := len(e.dirty) - 1
		p := e.dirty[last]
		e.dirty = e.dirty[:last]
		p.flush()
	}
}

// Load describes what is outstanding.
func (e *Engine) Load() sched.Load {
	return sched.Load{Queued: e.hasChores(), Transfers: e.transfers+e.plannedTransfers > 0, Staging: e.stager.queued() > 0}
}

// Arm prepares the transports for sleep.
func (e *Engine) Arm() bool {
	for _, s := range e.sources {
		if !s.Arm() {
			return false
		}
	}
	return true
}

// watchClock is called by whatever may make j.timeout other than 0.
func (j *Job) watchClock() {
	if !j.timer.Listed() {
		j.timed.Push(&j.timer)
	}
}

// Tick runs the timers.
func (e *Engine) Tick() {
	e.reviewStalls()
	for n := e.timed.First(); n != nil; {
		j := n.Value
		n = n.Next()
		j.failures.Tick()
		if j.checker != nil {
			j.checker.Tick()
		}
		if j.timeout() == 0 && j.stalled == 0 && j.checker == nil {
			j.timer.Remove()
		}
	}
}

// Timeout bounds a sleep, for the things that no descriptor announces.
func (e *Engine) Timeout() (limit time.Duration) {
	if e.stager.queued() > 0 {
		return sched.ShortestNap
	}
	if len(e.fencing) > 0 || e.stalls.reviewAt != 0 {
		limit = reviewEvery
	}
	for n := e.timed.First(); n != nil && limit != sched.ShortestNap; n = n.Next() {
		limit = cmp.Or(n.Value.timeout(), limit)
	}
	return limit
}

func (j *Job) timeout() time.Duration {
	switch {
	case j.phase >= closing && j.now() < j.closingSince+briefClose:
		return sched.ShortestNap
	case j.phase >= closing || j.failures.Suspects() || j.checker.Timing():
		return reviewEvery
	}
	return 0
}
