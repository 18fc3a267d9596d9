package conformance

import (
	"context"
	"errors"
	"math/bits"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

func TestRecovery(t *testing.T) { check(t, recoveryCases) }

var recoveryCases = []testCase{
	{name: "Revoke ends pending and later calls", ranks: 3, run: revokeEndsCalls},
	{name: "Agree and Shrink with everyone there", ranks: 4, traits: smallOnly, only: underAuto, run: agreeWithoutFailure},
	{name: "a cancelled Agree still votes", ranks: 3, traits: smallOnly, only: underAuto, run: cancelledAgree},
	{name: "Agree goes on without a rank that left", ranks: 3, traits: smallOnly, only: underAuto, run: agreeAfterLeaving},
	{name: "Revoke outlives the rank that called it", ranks: 6, traits: ownWorld | smallOnly, only: underAuto, run: revokeAndClose},
	{name: "survivors shrink and go on", ranks: 4, traits: kills | smallOnly, only: underAuto, dies: []int{0}, run: shrinkAfterDeath},
}

func revokeEndsCalls(t *rank, parent *engine.Comm) {
	c := t.dup(parent)
	next := (c.Rank() + 1) % c.Size()
	t.send(c, next, 1, small)
	requests := []engine.Request{
		post(c, next, 2, small).Request, post(c, next, 3, large).Request, post(c, engine.AnySource, 4, large).Request,
		issend(c, next, 5, small), issend(c, next, 6, large),
	}
	join := t.background(func() {
		t.fails("a pending Probe", errOf(engine.Probe[byte](t.ctx, c, next, 7)), engine.ErrRevoked)
	})
	t.meet()
	if c.Rank() == 1 {
		pause()
		c.Revoke()
		c.Revoke()
	} else {
		t.fails("a pending Barrier", c.Barrier(t.ctx), engine.ErrRevoked)
	}
	for _, r := range requests {
		t.fails("a pending request", errOf(r.Wait(t.ctx)), engine.ErrRevoked)
	}
	join()
	for _, call := range slices.Concat(t.pointToPointCalls(c, next, 1), t.collectiveCalls(c)) {
		t.fails(call.name, call.run(), engine.ErrRevoked)
	}
	t.agrees(c, true, true)
	t.sumRanks(t.shrink(c), large/8)
	t.ok(c.Close(t.ctx))
	t.sumRanks(parent, 1)
}

func (t *rank) agrees(c *engine.Comm, vote, want bool) {
	t.Helper()
	got, err := c.Agree(t.ctx, vote)
	t.ok(err)
	equal(t, "Agree", got, want)
}

func (t *rank) shrink(c *engine.Comm) *engine.Comm {
	t.Helper()
	survivors, err := c.Shrink(t.ctx)
	t.ok(err)
	return survivors
}

func agreeWithoutFailure(t *rank, c *engine.Comm) {
	for doubter := range c.Size() + 1 {
		t.agrees(c, c.Rank() != doubter, doubter == c.Size())
	}
	same := t.shrink(c)
	equal(t, "rank", same.Rank(), c.Rank())
	t.hasMembers(same, 0, 1, 2, 3)
	equal(t, "failed ranks", len(c.Failed()), 0)

	if c.Rank() == 2 {
		t.fails("Shrink beside Agree", errOf(same.Shrink(t.ctx)), engine.ErrMismatch)
	} else {
		t.fails("Agree beside Shrink", errOf(same.Agree(t.ctx, true)), engine.ErrMismatch)
	}
	t.ok(same.Close(t.ctx))
	t.fails("Agree when closed", errOf(same.Agree(t.ctx, true)), engine.ErrClosed)
	t.fails("Shrink when closed", errOf(same.Shrink(t.ctx)), engine.ErrClosed)

	var none *engine.Comm
	none.Revoke()
	equal(t, "a nil Comm's failed ranks", len(none.Failed()), 0)
	t.fails("Agree on nil", errOf(none.Agree(t.ctx, true)), engine.ErrInvalid)
	t.fails("Shrink on nil", errOf(none.Shrink(t.ctx)), engine.ErrInvalid)
}

func cancelledAgree(t *rank, parent *engine.Comm) {
	const mostOpen = 16
	c := t.dup(parent)
	if c.Rank() == 0 {
		ended, cancel := context.WithCancel(t.ctx)
		cancel()
		for round := range mostOpen {
			t.fails("Agree", errOf(c.Agree(ended, round%2 == 0)), engine.ErrCanceled, context.Canceled)
		}
		t.fails("one Agree too many", errOf(c.Agree(ended, true)), engine.ErrLimit)
	}
	t.meet()
	for round := 0; round < mostOpen && c.Rank() != 0; round++ {
		t.agrees(c, true, round%2 == 0)
	}
	t.meet()
	t.collectivesFail(c)
	t.agrees(c, true, true)
}

func agreeAfterLeaving(t *rank, parent *engine.Comm) {
	c := t.dup(parent)
	if c.Rank() == 0 {
		pause()
		t.ok(c.Close(t.ctx))
		return
	}
	t.agrees(c, true, true)
	t.hasMembers(t.shrink(c), 1, 2)
	equal(t, "failed ranks", len(c.Failed()), 0)
}

// Ranks 0 and 3 of six are no neighbours, so only Close connects them.
func revokeAndClose(t *rank, world *engine.Comm) {
	c := t.split(world, world.Rank()%3, 0)
	t.meet()
	switch world.Rank() {
	case 0:
		c.Revoke()
		t.ok(world.Close(t.ctx))
	case 3:
		t.fails("Recv", errOf(engine.Recv(t.ctx, c, c.Rank(), 0, []byte{})), engine.ErrRevoked)
	}
}

func shrinkAfterDeath(t *rank, c *engine.Comm) {
	if t.meet(); c.Rank() == 0 {
		t.die()
	}
	t.lost("Barrier", c.Barrier(t.ctx), 0, false)
	t.agrees(c, c.Rank() != 2, false)
	survivors := t.shrink(c)
	t.hasFailed(c, 0)
	t.hasMembers(survivors, 1, 2, 3)
	t.sumRanks(survivors, large/8)
}

func (t *rank) hasFailed(c *engine.Comm, want ...int) {
	t.Helper()
	t.eventually("the deaths are known", func() bool { return len(c.Failed()) >= len(want) })
	if got := c.Failed(); !slices.Equal(got, want) {
		t.Fatalf("Failed gives %v, want %v", got, want)
	}
}

// The first wave takes the root, a run of ranks, and every neighbour of ranks 20 and 40, so
// that nobody sees 20 die and 40 has nobody left to hear from. The second comes during the repair.
var (
	firstWave  = []int{0, 1, 2, 3, 4, 8, 12, 16, 18, 19, 20, 21, 22, 24, 28, 32, 36, 38, 39, 41, 42, 44, 48, 52, 56}
	secondWave = []int{5, 17, 37, 43}
)

func TestRecoveryOf64Processes(t *testing.T) {
	if brief() || raceEnabled {
		t.Skip("64 processes are too many for a brief run, or for the race detector")
	}
	tc := testCase{ranks: 64, traits: kills | heavy, dies: slices.Concat(firstWave, secondWave), run: surviveTwoWaves}
	for _, transport := range transports() {
		t.Run(transport, soloJob(config{transport, auto}, tc).runAsProcesses)
	}
}

func surviveTwoWaves(t *rank, c *engine.Comm) {
	waiting := post(c, engine.AnySource, 0, small)
	if t.meet(); slices.Contains(firstWave, c.Rank()) {
		t.die()
	}
	if _, err := waiting.Wait(t.ctx); !isDeath(err) {
		t.Fatalf("a pending receive from AnySource gives %v", err)
	}
	if slices.Contains(secondWave, c.Rank()) {
		t.die()
	}
	dead := slices.Sorted(slices.Values(slices.Concat(firstWave, secondWave)))
	t.hasFailed(c, dead...)
	if t.meet(); c.Rank() == 40 {
		c.Revoke()
	}
	t.fails("Recv", errOf(engine.Recv(t.ctx, c, c.Rank(), 0, []byte{})), engine.ErrRevoked)
	if links, most := c.Stats().Counters["peers.connected"], 4*bits.Len(uint(c.Size())); int(links) > most {
		t.Errorf("%d links, where %d should do", links, most)
	}
	t.agrees(c, true, true)
	survivors := t.shrink(c)
	t.hasMembers(survivors, slices.DeleteFunc(slices.Clone(t.members), func(r int) bool { return slices.Contains(dead, r) })...)
	t.sumRanks(survivors, 1)
}

func isDeath(err error) bool {
	lost, ok := errors.AsType[*engine.PeerError](err)
	return ok && !lost.Exited
}

// Ranks are killed from outside, in whatever call they are in, while the rest keep summing.
func TestKillAtAnyMoment(t *testing.T) {
	const ranks, victims = 7, 3
	for _, transport := range transports() {
		for round := range scaled(10) {
			worlds := make(chan *engine.Comm, ranks)
			enginetest.Run(t, ranks, func(t *testing.T, world *engine.Comm) {
				ctx, stop := watch(t, t.Context(), patience())
				defer stop()
				r := &rank{T: t, ctx: ctx}
				if (world.Rank()+round)%ranks < victims {
					worlds <- world
				} else if (world.Rank()+round)%ranks == victims {
					defer r.background(func() {
						for range victims {
							victim := <-worlds
							pause()
							enginetest.Kill(victim)
						}
					})()
				}
				r.sumUntilOnly(world, ranks-victims)
			}, engine.WithTransport(transport))
		}
	}
}

// Of 8 ranks, some have no link to the one that dies, and send to it before they know.
func TestCloseSucceedsAfterRecovery(t *testing.T) {
	const ranks, victim = 8, 2
	for _, transport := range transports() {
		for range scaled(5) {
			enginetest.Run(t, ranks, func(t *testing.T, world *engine.Comm) {
				if world.Rank() == victim {
					enginetest.Kill(world)
					return
				}
				ctx, stop := watch(t, t.Context(), patience())
				defer stop()
				r := &rank{T: t, ctx: ctx}
				if err := engine.Send(ctx, world, victim, 0, []byte{1}); !isDeath(err) {
					r.ok(err)
				}
				r.ok(r.shrink(world).Barrier(ctx))
				r.ok(world.Close(ctx))
				if failed := world.Failed(); !slices.Equal(failed, []int{victim}) {
					t.Errorf("after Close, Failed gives %v", failed)
				}
			}, engine.WithTransport(transport))
		}
	}
}

// sumUntilOnly returns once a group of that size has summed, or this rank is killed.
func (t *rank) sumUntilOnly(group *engine.Comm, size int) {
	for {
		ones := slices.Repeat([]int64{1}, large/8)
		err := engine.Allreduce(t.ctx, group, ones, engine.Sum)
		if err == nil {
			equal(t, "the sum", int(ones[len(ones)-1]), group.Size())
		} else {
			group.Revoke()
		}
		ok, err := group.Agree(t.ctx, err == nil)
		if err == nil && !ok {
			group, err = group.Shrink(t.ctx)
		}
		if errors.Is(err, engine.ErrClosed) {
			return
		}
		if t.ok(err); ok && group.Size() == size {
			return
		}
	}
}
