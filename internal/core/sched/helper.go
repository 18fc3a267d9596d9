package sched

import "slices"

// A helper is a goroutine that works through a request of many steps. It never spins, since its
// processor may be the one that the program computes on. Whoever makes progress wakes it.

// A Request is what a helper works for.
type Request interface {
	// Awaited reports whether a goroutine is blocked, and cannot go on before the request is done.
	Awaited() bool
}

// Help starts a helper. The function work is called with the lock, and releases it.
func (s *Scheduler) Help(work func()) {
	s.waking++
	s.machine.Go(func() {
		s.Lock()
		s.waking--
		work()
		s.Lock()
		s.findDriver()
		s.Unlock()
	})
}

// Rest is a helper's Await. The request is the one that it works for.
func (s *Scheduler) Rest(w *Waiter, request Request) {
	s.work.Flush()
	if w.Remaining <= 0 {
		return
	}
	w.request = request
	s.resting.Push(&w.node)
	if s.findDriver(); s.Unattended() {
		s.Hurry()
	}
	s.mu.Unlock()
	s.machine.Await(w.wake, nil)
	s.Lock()
	s.waking--
	w.request = nil
}

// findDriver wakes the waiter that has parked to let a helper run.
func (s *Scheduler) findDriver() {
	if s.parked.Len() > 0 && s.Unattended() {
		s.unpark(s.parked.Last().Value)
	}
}

// YieldToHelpers lets those that are ready run, which on one processor they otherwise would not.
func (s *Scheduler) YieldToHelpers() { s.yield() }

// Blocking returns the waiters that hold up a goroutine of the program.
func Blocking(waiters []*Waiter) []*Waiter {
	return slices.DeleteFunc(slices.Clone(waiters), func(w *Waiter) bool { return w.request != nil && !w.request.Awaited() })
}
