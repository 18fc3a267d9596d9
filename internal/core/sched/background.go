package sched

import "time"

// The background goroutine either naps, or listens: it then sleeps until a transport has something.
type background struct {
	calls       uint // It is Scheduler.calls at its last look.
	standIns    int  // It counts the calls of StandIn since then.
	hurried     bool // Progress is wanted without the delay of a nap.
	listening   bool
	interrupted bool // It is about to look anyway.
	unasked     bool // It is making progress that no goroutine waits for.
	stopped     bool
	nap         time.Duration
	done        chan struct{}
}

// runBackground makes progress when nobody else does, until Stop.
func (s *Scheduler) runBackground() {
	b := &s.background
	defer close(b.done)
	s.contend()
	for listen := s.look(); !b.stopped; listen = s.look() {
		b.listening, b.interrupted = listen, false
		s.machine.Limit(s.sleepLimit())
		s.mu.Unlock()
		s.machine.Sleep(listen)
		s.contend()
		b.listening, b.interrupted = false, true
	}
	s.mu.Unlock()
}

func (s *Scheduler) sleepLimit() time.Duration {
	if !s.background.listening {
		return s.background.nap
	}
	limit := s.work.Timeout()
	if s.conditions.Len() > 0 && (limit == 0 || limit > conditionNap) {
		return conditionNap
	}
	return limit
}

// look does what needs doing, and reports whether the transports are armed.
func (s *Scheduler) look() (armed bool) {
	b := &s.background
	active, watched := b.calls != s.calls, b.standIns >= steadyStandIns
	b.calls, b.standIns = s.calls, 0
	for worked := false; !b.stopped; s.YieldLock() {
		s.machine.Check()
		s.work.Tick()
		if watched && !b.hurried && !s.work.Load().Queued {
			s.work.Flush()
			s.lengthenNap(true)
			return false
		}
		for s.Unattended() && !b.stopped && s.progressUnasked() {
			worked = true
			if s.parked.Len() > 0 && s.waking == 0 {
				s.wakeToDrive() // More is likely to follow, and a waiter can spin for that.
			}
			s.YieldLock()
		}
		s.work.Flush()
		load, awaited := s.work.Load(), s.awaited()
		needed := awaited || b.hurried || load.Queued || worked && load.Transfers
		if !s.Unattended() || !needed && (active || worked) {
			s.lengthenNap(awaited)
			return false
		}
		b.nap = 0
		if s.work.Arm() {
			b.hurried = b.hurried && load.Transfers
			return true
		}
	}
	return false
}

func (s *Scheduler) awaited() bool { return s.parked.Len()+s.resting.Len()+s.watch.channels > 0 }

func (s *Scheduler) progressUnasked() bool {
	s.background.unasked = !s.awaited()
	worked := s.progress()
	s.background.unasked = false
	return worked
}

// Unasked reports whether progress is being made while the program only computes, and so may be
// taking a CPU from that.
func (s *Scheduler) Unasked() bool { return s.background.unasked }

func (s *Scheduler) lengthenNap(awaited bool) {
	switch b := &s.background; {
	case awaited:
		b.nap = ShortestNap
	case s.driver != nil && s.Oversubscribed():
		b.nap = min(max(4*b.nap, LongestNap), oversubscribedNap)
	default:
		b.nap = min(max(2*b.nap, ShortestNap), LongestNap)
	}
}

// Interrupt makes the background goroutine look now.
func (s *Scheduler) Interrupt() {
	if b := &s.background; !b.interrupted && !b.stopped {
		b.listening, b.interrupted = false, true
		s.machine.Interrupt()
	}
}

// Hurry asks for progress without delay, from a goroutine that will not make it.
func (s *Scheduler) Hurry() {
	s.background.hurried = true
	s.Interrupt()
}

// Check runs the callbacks of the descriptors that are ready, and reports whether there were any.
func (s *Scheduler) Check() bool {
	ready := s.machine.Check()
	if ready && s.background.listening {
		s.Interrupt() // This may have swallowed the doorbell that it sleeps on.
	}
	return ready
}

// Stop ends the background goroutine and the waits for conditions, and releases the lock until that is done.
func (s *Scheduler) Stop() {
	s.Interrupt()
	s.background.stopped = true
	for s.conditions.Len() > 0 {
		s.Notify(s.conditions.Pop())
	}
	s.mu.Unlock()
	s.machine.Await(s.background.done, nil)
	s.Lock()
}
