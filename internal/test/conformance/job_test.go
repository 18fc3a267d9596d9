package conformance

import (
	"context"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// A job is a world of ranks and the cases that it runs.
type job struct {
	config
	size     int
	cases    []testCase
	shared   bool // each case gets a communicator, rather than the world
	connects bool // its two ranks use Listen and Dial, rather than Init
	dies     []int
	env      []string
	options  []engine.Option // for goroutines
}

func soloJob(cfg config, tc testCase) job {
	return job{config: cfg, size: tc.size(), cases: []testCase{tc}, dies: tc.dies, env: tc.env}
}

func sharedJob(cfg config, cases []testCase) job {
	j := job{config: cfg, cases: cases, shared: true}
	for _, tc := range cases {
		j.size = max(j.size, tc.size())
	}
	return j
}

// patience is how long a case may take before it counts as hung.
func patience() time.Duration {
	if *verbs {
		return 90 * time.Second
	}
	return 20 * time.Second
}

func (tc testCase) patience() time.Duration {
	if tc.is(heavy) {
		return 6 * patience()
	}
	return patience()
}

func (j job) runAsGoroutines(t *testing.T) {
	defer checkLeaks(t)()
	defer abortAfter(3*patience(), t.Name()).Stop()
	hub := startHub(t, "127.0.0.1:0", j.size)
	defer hub.close()
	// Processes never check each other. Nor do ranks under the race detector, which must see the shortest paths.
	check := engine.WithCheck(!raceEnabled && !j.cases[0].is(unchecked))
	enginetest.Run(t, j.size, func(t *testing.T, world *engine.Comm) { j.play(t, world, hub.address()) },
		append([]engine.Option{engine.WithTransport(j.transport), engine.WithProtocol(j.protocol), check}, j.options...)...)
}

// abortAfter ends the process, with a dump of its goroutines, unless stopped.
func abortAfter(limit time.Duration, name string) *time.Timer {
	return time.AfterFunc(limit, func() {
		debug.SetTraceback("all")
		panic(name + " hangs, though its context has ended")
	})
}

// play is one rank's part in the job.
func (j job) play(t *testing.T, world *engine.Comm, hubAddress string) {
	if world.Size() != j.size {
		t.Fatalf("the world has %d ranks, want %d", world.Size(), j.size)
	}
	side := dialHub(t, hubAddress, world.Rank(), j.size)
	defer func() { side.close(t.Failed()) }()

	everyone := make([]int, j.size)
	for i := range everyone {
		everyone[i] = i
	}
	for _, tc := range j.cases {
		playCase := func(t *testing.T) {
			ctx, stop := watch(t, side.ctx, tc.patience())
			defer stop()
			r := &rank{T: t, ctx: ctx, config: j.config, side: side, members: everyone}
			r.meet()
			if j.shared {
				r.playOnSplit(world, tc)
			} else {
				tc.run(r, world)
			}
			r.meet()
			if !tc.is(ownWorld) {
				r.checkTransports(world)
				r.meet()
			}
		}
		if !j.shared {
			playCase(t)
		} else if !t.Run(tc.name, playCase) {
			t.FailNow()
		}
	}
}

// playOnSplit runs tc on the last ranks of the world, in reverse, so that a rank
// in the case's communicator differs from the same rank in the world.
func (t *rank) playOnSplit(world *engine.Comm, tc testCase) {
	inner := *t
	inner.members = slices.Clone(t.members)
	slices.Reverse(inner.members)
	inner.members = inner.members[:tc.size()]
	key := slices.Index(inner.members, world.Rank())

	c, err := world.Split(t.ctx, min(key, 0), key)
	t.ok(err)
	t.meet()
	if c != nil {
		tc.run(&inner, c)
		inner.meet()
		t.ok(c.Close(t.ctx))
	}
}

// checkTransports fails if a connection is not of the kind that the job is meant to test.
func (t *rank) checkTransports(world *engine.Comm) {
	for peer := range world.Size() {
		if got, want := world.Transport(peer), t.transportTo(peer); got != "" && got != want {
			t.Errorf("rank %d is reached by %q, want %q", peer, got, want)
		}
	}
}

// watch returns a context that ends, failing the test with a dump of the
// goroutines, if stop is not called within limit.
func watch(t *testing.T, parent context.Context, limit time.Duration) (ctx context.Context, stop func()) { //nolint:revive // t comes first in helpers
	ctx, cancel := context.WithCancel(parent)
	fired := make(chan struct{})
	timer := time.AfterFunc(limit, func() {
		defer close(fired)
		stacks := make([]byte, 64<<10)
		t.Errorf("no end after %v:\n%s", limit, stacks[:runtime.Stack(stacks, true)])
		cancel()
	})
	abort := abortAfter(limit+patience()/2, t.Name())
	return ctx, func() {
		if !timer.Stop() {
			<-fired
		}
		abort.Stop()
		cancel()
	}
}
