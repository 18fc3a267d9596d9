package core

import (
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
	return sched.Load{Queued: e.hasChores(), Transfers: e.transfers+e.planned.Transfers() > 0, Staging: e.stager.queued() > 0}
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

// Tick runs the timers.
func (e *Engine) Tick() {
	e.failures.Tick()
	e.reviewStalls()
	if e.checker != nil {
		e.checker.Tick()
	}
}

// Timeout bounds a sleep, for the things that no descriptor announces.
func (e *Engine) Timeout() time.Duration {
	switch {
	case e.phase >= closing || e.stager.queued() > 0:
		return sched.ShortestNap
	case len(e.fencing) > 0 || e.failures.Suspects() || e.stalls.reviewAt != 0 || e.checker.Timing():
		return reviewEvery
	}
	return 0
}
