package sched

import (
	"context"
	"errors"
	"testing"
	"time"
)

// A bench is a Machine and Work whose clock moves only with what the Scheduler does.
type bench struct {
	Machine
	Scheduler                   Scheduler
	now                         time.Duration
	turn, threadTurn            time.Duration // What a yield of the processor, and of the CPU, takes.
	load                        Load
	yields, threadYields, parks int
	onYield, onPoll             func()
	cancel                      context.CancelFunc // A park calls it, since nothing else could end one.
}

const pollTime = 20 * time.Nanosecond

func newBench(t *testing.T) (*bench, *Scheduler, context.Context) {
	ctx, cancel := context.WithCancel(t.Context())
	b := &bench{now: time.Second, cancel: cancel, onYield: func() {}, onPoll: func() {}}
	b.Scheduler.Start(b, b, false)
	b.Scheduler.Lock()
	return b, &b.Scheduler, ctx
}

func (b *bench) Now() time.Duration   { return b.now }
func (b *bench) Load() Load           { return b.load }
func (*bench) Go(func())              {}
func (*bench) Processors() int        { return 1 }
func (*bench) Check() bool            { return false }
func (*bench) Shared() bool           { return false }
func (*bench) Interrupt()             {}
func (*bench) Flush()                 {}
func (*bench) Arm() bool              { return true }
func (*bench) Tick()                  {}
func (*bench) Timeout() time.Duration { return 0 }

func (b *bench) Progress() bool {
	b.now += pollTime
	b.onPoll()
	return false
}

func (b *bench) YieldThread() {
	b.now += b.threadTurn
	b.threadYields++
}

func (b *bench) YieldProcessor() {
	b.now += b.turn
	b.yields++
	b.onYield()
}

func (b *bench) Await(_, _ <-chan struct{}) bool {
	b.parks++
	b.cancel()
	return false
}

func TestIdleDriverParksWithinItsBudget(t *testing.T) {
	for load, budget := range map[Load]time.Duration{{}: shortSpin, {Transfers: true}: longSpin} {
		b, s, ctx := newBench(t)
		b.load = load
		start := b.now
		err := s.Await(ctx, s.NewWaiter(1))
		if spun := b.now - start; !errors.Is(err, context.Canceled) || b.parks != 1 || spun < budget || spun > budget*11/10 {
			t.Errorf("%+v: it spun for %v, parked %d times and gave %v", load, spun, b.parks, err)
		}
	}
}

func TestOversubscriptionIsNoticedAndForgotten(t *testing.T) {
	b, s, _ := newBench(t)
	for _, threadTurn := range []time.Duration{0, 50 * time.Microsecond, 0} {
		w := s.NewWaiter(1)
		b.threadTurn, b.threadYields = threadTurn, 0
		b.onPoll = func() {
			if b.threadYields > 4*contendedWeight || b.threadYields > 2 && !s.Oversubscribed() {
				s.Notify(w)
			}
		}
		if err := s.Await(t.Context(), w); err != nil || s.Oversubscribed() != (threadTurn > 0) {
			t.Errorf("with yields of %v: oversubscribed is %t, and the error %v", threadTurn, s.Oversubscribed(), err)
		}
	}
}

func TestConditionsAreAwaitedSideBySide(t *testing.T) {
	b, s, ctx := newBench(t)
	b.onYield = func() {
		b.onYield = func() {}
		s.Lock()
		defer s.Unlock()
		if err := s.AwaitCondition(ctx, func() bool { return false }); err == nil {
			t.Error("a condition that never holds was reached")
		}
	}
	if err := s.AwaitCondition(t.Context(), func() bool { return b.parks > 0 }); err != nil || b.parks != 1 {
		t.Errorf("got %v after %d parks", err, b.parks)
	}
}

func TestWaiterYieldsOnlyWhileThatMayServeIt(t *testing.T) {
	for name, c := range map[string]struct {
		waking, servedAt int
		turn             time.Duration
		yields           int
	}{
		"served":                  {waking: 1, servedAt: 2, yields: 2},
		"never served":            {waking: 1, yields: maxWaiterYields},
		"beside one who computes": {waking: 1, turn: 10 * longTurn, yields: 1},
	} {
		b, s, ctx := newBench(t)
		w := s.NewWaiter(1)
		s.waking, b.turn = c.waking, c.turn
		b.onYield = func() {
			if b.yields == c.servedAt {
				s.Notify(w)
			}
		}
		if err := s.Await(ctx, w); b.yields != c.yields || (err == nil) != (c.servedAt > 0) {
			t.Errorf("%s: %d yields, want %d; the error is %v", name, b.yields, c.yields, err)
		}
	}
}

// Were every yield to go to a goroutine that computes, a message would take one of its turns.
func TestStreamSharesItsProcessor(t *testing.T) {
	const calls, each = 100_000, time.Microsecond
	for turn, want := range map[time.Duration]time.Duration{0: calls * each / streamTurn, 10 * longTurn: calls * each / (10 * longTurn)} {
		b, s, _ := newBench(t)
		b.turn = turn
		for range calls {
			s.YieldStream()
			b.now += each
		}
		if b.yields < int(want)-1 || b.yields > int(want)+1 {
			t.Errorf("beside turns of %v: %d yields, want %d", turn, b.yields, want)
		}
	}
}

func TestStopwatchLeavesOutTheTimeInCalls(t *testing.T) {
	b, s, ctx := newBench(t)
	start := s.StartStopwatch()
	s.EndCall()
	b.now += time.Millisecond
	_ = s.Await(ctx, s.NewWaiter(1)) // It spins, and is then cancelled.
	b.now += time.Millisecond
	if got := s.StopStopwatch(start); got.Round(shortSpin/10) != 2*time.Millisecond || s.Timing() {
		t.Errorf("the program has computed for %v", got)
	}
}
