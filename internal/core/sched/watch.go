package sched

import "context"

// A goroutine that waits for a request's Done channel is outside the engine, so another drives in its
// place. When it has closed a channel it ends, or yields if others are open, which leaves its processor to the
// goroutine that it has woken. It never parks: the background goroutine sees to long waits.
type watch struct {
	channels int     // They are open.
	waiter   *Waiter // It is nil unless the stand-in has been started.

	skips, backoff int    // Glance passes over this many calls, out of this many.
	run            func() // It is driveForChannels, bound once.
}

// Glance polls for a moment for a request that is about to be watched, and whose channel would cost
// far more than a quick reply takes. Each time that this is in vain, it is tried half as often.
func (s *Scheduler) Glance(pending func() bool) {
	w, p := &s.watch, &s.spinner
	if w.skips > 0 || !s.Quiet() {
		w.skips--
		return
	}
	p.reset()
	for !s.progress() && s.spin(context.Background(), false) && (p.idleSince == 0 || p.spun < glanceSpin) {
		s.YieldLock()
	}
	w.backoff = min(2*w.backoff+1, maxSkippedGlances)
	if !pending() {
		w.backoff = 0
	}
	w.skips = w.backoff
}

// Watch says that a goroutine is about to wait for a channel. If that is new, Unwatch follows when it is closed.
func (s *Scheduler) Watch(isNew bool) {
	if isNew {
		s.watch.channels++
	}
	if s.watch.waiter == nil {
		s.watch.waiter = s.NewWaiter(1)
		s.machine.Go(s.watch.run)
	}
}

// Unwatch says that a channel has been closed.
func (s *Scheduler) Unwatch() {
	s.watch.channels--
	if s.watch.waiter != nil {
		s.Notify(s.watch.waiter)
	}
}

func (s *Scheduler) driveForChannels() {
	s.contend()
	w := s.watch.waiter
	for s.watch.channels > 0 && s.Unattended() && !s.background.stopped {
		w.Remaining = 1
		s.drive(context.Background(), w)
		if w.Remaining > 0 {
			break
		}
		if s.watch.channels > 0 {
			s.yield()
		}
	}
	s.watch.waiter = nil
	s.Release(w)
	if s.parked.Len() > 0 {
		s.handOver()
	}
	if s.watch.channels > 0 {
		s.Hurry()
	}
	s.Unlock()
}
