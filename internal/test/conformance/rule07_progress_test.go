package conformance

import (
	"math"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
)

func TestRule07ProgressIsIndependent(t *testing.T) { check(t, progressCases) }

var progressCases = []testCase{
	{name: "the sender never calls again", run: func(t *rank, c *engine.Comm) { oneSideIsAway(t, c, 0) }},
	{name: "the receiver never calls again", run: func(t *rank, c *engine.Comm) { oneSideIsAway(t, c, 1) }},
	{name: "neither calls again", run: bothAreAway},
	{name: "a burst leaves without another call", traits: smallOnly, run: burstLeaves},
	{name: "a burst has left when its last send returns", traits: stops, only: underAuto, run: burstHasLeft},
	{name: "a rank that has slept is preempted when it computes", traits: ownWorld | ownProcess, only: underAuto,
		env: []string{"GOMAXPROCS=1"}, run: preemptedAfterSleep},
	{name: "all of one side's processors are busy", traits: ownProcess, run: processorsAreBusy},
	{name: "ranks that wait use next to no CPU", ranks: 3, traits: ownProcess, only: underAuto, run: waitingIsCheap},
}

// start begins rank 0's synchronous send or rank 1's receive, and returns its
// request and a function that ends it.
func (t *rank) start(c *engine.Comm, first, size int) (r engine.Request, finish func()) {
	t.Helper()
	if c.Rank() == 0 {
		t.inTurn(c, first, func() { r = issend(c, 1, 0, size) })
		return r, func() { t.wait(r) }
	}
	var p posted
	t.inTurn(c, first, func() { p = post(c, 0, 0, size) })
	return p.Request, func() { t.finish(p, message{0, 0, size}) }
}

func oneSideIsAway(t *rank, c *engine.Comm, away int) {
	sizes := []int{large, small, big}
	if brief() {
		sizes = sizes[:2]
	}
	for _, size := range sizes {
		for _, first := range []int{away, 1 - away} {
			_, finish := t.start(c, first, size)
			t.inTurn(c, 1-away, finish)
		}
	}
	// Here the send is free to complete early; the receive must not depend on it.
	if c.Rank() == 0 {
		sent := isend(c, 1, 0, large)
		t.hear(1)
		t.wait(sent)
	} else {
		t.recv(c, 0, 0, large)
		t.signal(0)
	}
}

func bothAreAway(t *rank, c *engine.Comm) {
	for _, size := range bothKinds {
		for first := range 2 {
			r, finish := t.start(c, first, size)
			t.await(r.Done())
			t.meet()
			finish()
		}
	}
}

// burstLeaves catches small sends that are held back to be batched with later ones.
func burstLeaves(t *rank, c *engine.Comm) {
	for _, count := range []int{1, 2, 50} {
		for i := range count {
			if c.Rank() == 0 {
				t.send(c, 1, 0, i)
			} else {
				t.recv(c, 0, 0, i)
			}
		}
		t.meet()
	}
}

func processorsAreBusy(t *rank, c *engine.Comm) {
	for away := range 2 {
		_, finish := t.start(c, away, large)
		if c.Rank() != away {
			t.hear(away)
			finish()
			t.signal(away)
			continue
		}
		var stop atomic.Bool
		for range runtime.GOMAXPROCS(0) {
			go func() {
				for !stop.Load() && t.ctx.Err() == nil {
					continue
				}
			}()
		}
		t.signal(1 - away)
		t.hear(1 - away)
		stop.Store(true)
		finish()
	}
}

func (t *rank) cpuTime() time.Duration {
	var usage syscall.Rusage
	t.ok(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// waitingIsCheap counts CPU time, which other work on the machine does not add to. In
// an emulated host it does, so a rank's best turn counts.
func waitingIsCheap(t *rank, c *engine.Comm) {
	const turns = 8
	window := 100 * moment()
	for peer := range c.Size() {
		t.exchange(c, peer, large)
	}
	runtime.GC()
	least := time.Duration(math.MaxInt64)
	for range turns {
		least = min(least, t.costOfWaiting(c, window))
		worst := []time.Duration{least}
		if t.ok(engine.Allreduce(t.ctx, c, worst, engine.Max)); worst[0] <= window/10 {
			return
		}
	}
	if least > window/10 {
		t.Errorf("waiting for %v took %v of CPU time", window, least)
	}
}

func (t *rank) costOfWaiting(c *engine.Comm, window time.Duration) time.Duration {
	t.meet()
	start := t.cpuTime()
	switch c.Rank() {
	case 0: // makes no call
		time.Sleep(window)
		t.send(c, 1, 0, small)
		t.recv(c, 2, 0, small)
	case 1:
		t.recv(c, 0, 0, small)
	case 2:
		t.ssend(c, 0, 0, small)
	}
	return t.cpuTime() - start
}

// burstHasLeft stops the sender at once, so that not even a goroutine of its engine can help.
func burstHasLeft(t *rank, c *engine.Comm) {
	out := message{0, 0, small}.bytes()
	for _, count := range []int{3, 4, 8, 9, budget} {
		t.exchange(c, 1-c.Rank(), small)
		if c.Rank() == 0 {
			t.tell(1, os.Getpid())
			for range count {
				t.ok(engine.Send(t.ctx, c, 1, 0, out))
			}
			t.ok(syscall.Kill(os.Getpid(), syscall.SIGSTOP))
			continue
		}
		pid := t.hear(0)
		t.awaitStop(pid)
		func() {
			defer func() { t.ok(syscall.Kill(pid, syscall.SIGCONT)) }()
			for range count {
				t.recv(c, 0, 0, small)
			}
		}()
	}
}

// preemptedAfterSleep ends only if the timer's goroutine gets the one processor from the loop.
func preemptedAfterSleep(t *rank, c *engine.Comm) {
	for range 3 {
		if c.Rank() == 0 {
			time.Sleep(30 * moment())
			t.send(c, 1, 0, small)
		} else {
			t.recv(c, 0, 0, small)
			var fired atomic.Bool
			time.AfterFunc(moment(), func() { fired.Store(true) })
			for !fired.Load() {
				continue
			}
			t.ok(t.ctx.Err())
		}
		t.exchange(c, 1-c.Rank(), small)
	}
}
