package sched

import "context"

// A goroutine that waits for a request's Done channel is outside the engine, so another drives in its
// place. When it has closed a channel it ends, or yields if others are open, which leaves its processor to the
// goroutine that it has woken. It never parks: the background goroutine sees to long waits.
type watch struct {
	channels int     // They are open.
	waiter   *Waiter // It is nil unless the stand-in has been started.
	run      func()  // It is driveForChannels, bound once.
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
