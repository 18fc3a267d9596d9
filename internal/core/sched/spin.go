package sched

import (
	"context"
	"time"

	"github.com/tryst/tryst/internal/sys/cpu"
)

// The spinner paces the driver, which is the only goroutine that waits busily.
type spinner struct {
	rounds     uint          // Rounds of progress, ever.
	idleRounds uint          // Those since the last that did any work.
	idleSince  time.Duration // The first reading of the clock since then, or 0.
	read       time.Duration // The last reading.
	spun       time.Duration // The part of the budget that is spent.

	// The driver next yields its CPU, and its processor, when spun passes these.
	nextThreadYield, nextYield time.Duration
	firstYield                 time.Duration

	contended int  // It rises when a yield lets another thread run, and falls when one does not.
	spinsLong bool // The last sleep was so short that spinning would have been cheaper.
}

func (p *spinner) reset() { p.idleRounds, p.idleSince = 0, 0 }

// woken learns from a sleep.
func (p *spinner) woken(now time.Duration) {
	if p.idleSince != 0 {
		p.spinsLong = now-p.idleSince < longSpin
	}
}

// Oversubscribed reports whether other threads have lately been waiting for this rank's CPU. One slow
// yield is not enough, since an interrupt can cause that.
func (s *Scheduler) Oversubscribed() bool { return s.spinner.contended > contendedWeight }

// Calm reports whether a caller may watch for its message by itself for a moment, with the lock held,
// before it becomes a Waiter. Nobody else then needs the engine, or the processor.
func (s *Scheduler) Calm() bool {
	return s.driver == nil && s.waking|s.yields.waiters|s.yields.streams == 0 && !s.yields.company && !s.background.listening && s.contenders.Load() == 0
}

// Parked reports whether other goroutines sleep in blocking calls.
func (s *Scheduler) Parked() bool { return s.parked.Len() > 0 }

// StandIn says that such a caller watches for the records of the parked goroutines too.
func (s *Scheduler) StandIn() { s.background.standIns++ }

// Looks returns how often such a caller may look for its message. That is once if threads are
// waiting for the CPU, and the caller then calls YieldThread.
func (s *Scheduler) Looks() int {
	if s.spinner.contended > 0 {
		return 1
	}
	return briefLooks
}

// YieldThread offers the CPU to other threads, if they have been waiting for it, and reports whether it did.
func (s *Scheduler) YieldThread() bool {
	if s.spinner.contended == 0 || s.contenders.Load() > 0 {
		return false
	}
	s.yieldThread(s.Now())
	return true
}

// spin follows a round of progress, and reports whether the driver should make another.
func (s *Scheduler) spin(ctx context.Context, worked bool) bool {
	p := &s.spinner
	p.rounds++
	if worked {
		p.reset()
		return p.rounds%roundsPerReading != 0 || ctx.Err() == nil
	}
	p.idleRounds++
	if p.idleRounds%roundsPerReading != 0 && p.contended == 0 {
		cpu.Relax()
		return true
	}
	return s.idle() && ctx.Err() == nil
}

// idle gives the CPU to whoever needs it, and reports whether any of the budget is left.
func (s *Scheduler) idle() bool {
	s.BeginCall()
	p, now := &s.spinner, s.Now()
	if p.idleSince == 0 {
		p.idleSince, p.read, p.spun = now, now, 0
		p.nextThreadYield, p.nextYield = threadYieldEvery, p.firstYield
	}
	p.spun, p.read = p.spun+now-p.read, now
	if p.spun > shortSpin && p.spun > s.budget() {
		return false
	}
	if shared := s.machine.Shared(); shared || p.spun > p.nextYield {
		p.nextYield, s.yields.turnBegan = 2*p.spun, now
		s.machine.Check()
		if shared {
			s.yield() // The peer may be the goroutine that has the long turns.
		} else {
			s.yieldTurn()
		}
		now = s.Now()
	}
	if p.spun > p.nextThreadYield || p.contended > 0 {
		p.nextThreadYield = p.spun + threadYieldEvery
		s.yieldThread(now)
	}
	return true
}

// budget returns how long the driver may spin without finding work.
func (s *Scheduler) budget() time.Duration {
	switch load := s.work.Load(); {
	case load.Staging:
		return s.spinner.spun
	case load.Transfers || s.spinner.spinsLong:
		return longSpin
	}
	return shortSpin
}

// yieldThread offers the CPU to other threads. It is the only detector of oversubscription.
func (s *Scheduler) yieldThread(start time.Duration) {
	p := &s.spinner
	s.machine.YieldThread()
	took := s.Now() - start
	if took < contendedYield {
		p.contended = max(0, p.contended-1)
		return
	}
	p.contended = min(p.contended+contendedWeight, 2*contendedWeight)
	p.read += took - max(took/othersDiscount, contendedYield/2)
}
