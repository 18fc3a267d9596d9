package sched

import "time"

// The computeClock runs while the program is outside the calls that make progress, so that posting
// a batch of requests, or waiting for one after the other, does not look like computing. It stands
// unless some stopwatch runs, which keeps the real clock off the eager path.
type computeClock struct {
	stopwatches int
	total       time.Duration
	leftAt      time.Duration // It is 0 during a call.
}

// BeginCall marks the start of a call that makes progress. Await does so only once it has waited for
// some microseconds, so that a small message reads no clock.
func (s *Scheduler) BeginCall() {
	if c := &s.compute; c.leftAt != 0 {
		c.total += s.Now() - c.leftAt
		c.leftAt = 0
	}
}

// EndCall marks its end.
func (s *Scheduler) EndCall() {
	if c := &s.compute; c.stopwatches > 0 && c.leftAt == 0 {
		c.leftAt = s.Now()
	}
}

// StartStopwatch begins to measure the program's compute time, and returns the argument for StopStopwatch.
func (s *Scheduler) StartStopwatch() (start time.Duration) {
	s.compute.stopwatches++
	return s.compute.total
}

// StopStopwatch returns for how long the program has computed since start.
func (s *Scheduler) StopStopwatch(start time.Duration) time.Duration {
	inCall := s.compute.leftAt == 0
	s.BeginCall()
	s.compute.stopwatches--
	if !inCall {
		s.EndCall()
	}
	return s.compute.total - start
}

// Timing reports whether any stopwatch runs.
func (s *Scheduler) Timing() bool { return s.compute.stopwatches > 0 }
