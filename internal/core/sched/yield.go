package sched

import "time"

// Goroutines that share a processor take turns by yielding it, where that is cheaper than
// parking or nothing else would make them.
type yields struct {
	waiters   int           // Waiters that have yielded instead of parking.
	streams   int           // Streams that have yielded with no need to wait.
	company   bool          // Another goroutine has made a call during a recent wait.
	turnBegan time.Duration // A reading of the clock since the last yield.
	keepUntil time.Duration // Nobody yields before this time, to make up for a long turn.
}

// YieldLock lets the goroutines that wait for the lock, or that have yielded, go first.
func (s *Scheduler) YieldLock() {
	if s.contenders.Load() > 0 {
		s.yield()
	} else if s.yields.waiters|s.yields.streams != 0 {
		s.yieldTurn()
	}
}

// yield lets other goroutines run, and use the engine.
func (s *Scheduler) yield() {
	s.mu.Unlock()
	s.machine.YieldProcessor()
	s.contend()
}

// yieldTurn yields, unless a goroutine has lately had a long turn. It reports whether it did.
func (s *Scheduler) yieldTurn() bool {
	y := &s.yields
	if y.turnBegan < y.keepUntil {
		y.turnBegan = s.Now()
		if y.turnBegan < y.keepUntil {
			return false
		}
	}
	s.yield()
	now := s.Now()
	if turn := now - y.turnBegan; turn > longTurn {
		y.keepUntil = now + turn
	}
	y.turnBegan = now
	return true
}

// yieldToWaiters lets the other waiters that are ready to run go first. By then w is often served.
func (s *Scheduler) yieldToWaiters(w *Waiter) {
	y := &s.yields
	for range maxWaiterYields {
		s.work.Flush() // This delivers records to self, which may serve w.
		if w.Remaining <= 0 || s.waking|y.waiters == 0 {
			return
		}
		if y.waiters == 0 {
			y.turnBegan = s.Now()
		}
		y.waiters++
		yielded := s.yieldTurn()
		y.waiters--
		if !yielded || w.Remaining <= 0 {
			return
		}
		s.progress()
	}
}

// yieldToCompany lets a goroutine run that the caller may just have woken, as by handing it the last
// message. It is often the one whose call the wait depends on.
func (s *Scheduler) yieldToCompany() {
	calls := s.calls
	s.work.Flush()
	s.yields.turnBegan = s.Now()
	// Now and then Go resumes the goroutine that has yielded, though another is ready.
	if s.yieldTurn() && s.calls == calls {
		s.yieldTurn()
	}
	s.yields.company = s.calls != calls
}

// Quiet reports whether no other goroutine is in a blocking call.
func (s *Scheduler) Quiet() bool {
	return s.driver == nil && s.waking|s.parked.Len()|s.yields.waiters|s.yields.streams == 0
}

// YieldStream is for a stream of calls that never have to wait. It yields if a waiter has been
// served, or if the stream has had its turn.
func (s *Scheduler) YieldStream() {
	served := s.waking > 0 || s.driver != nil && s.driver.Remaining <= 0
	if now := s.Now(); served || now-s.yields.turnBegan >= streamTurn {
		s.yields.turnBegan = now
		s.yields.streams++
		s.yieldTurn()
		s.yields.streams--
	}
}
