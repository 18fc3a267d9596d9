package conformance

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestRule09EverythingIsGoroutineSafe(t *testing.T) { check(t, concurrencyCases) }

var concurrencyCases = []testCase{
	{name: "goroutines with a tag each", run: goroutinePerTag},
	{name: "goroutines that compete for messages", ranks: 3, run: goroutinesCompete},
	{name: "a blocked goroutine holds up no other", run: blockedGoroutine},
	{name: "one of several waiters gets the outcome", run: severalWaiters},
	{name: "collectives on several communicators at once", ranks: 3, run: concurrentCollectives},
	{name: "two collectives at once on one communicator both fail", traits: smallOnly, run: overlappingCollectives},
	{name: "two agreements at once both fail", traits: smallOnly, run: overlappingAgreements},
	{name: "a cancelled collective fails on all", ranks: 3, run: cancelledCollective},
	{name: "a failed collective fails on all", ranks: 4, run: failedCollective},
}

const workers = 4

func goroutinePerTag(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	t.concurrently(2*workers+1, func(i int) {
		for round := range scaled(15) {
			switch size := raceSize(round + i/2); {
			case i == 2*workers:
				t.ok(engine.Free(c, t.alloc(c, size)))
				t.ok(errOf2(engine.Iprobe[byte](c, engine.AnySource, engine.AnyTag)))
				c.Stats()
				c.Transport(peer)
			case i%2 == 0:
				t.send(c, peer, i/2, size)
			default:
				t.recv(c, peer, i/2, size)
			}
		}
	})
}

func goroutinesCompete(t *rank, c *engine.Comm) {
	each := scaled(10)
	if c.Rank() != 0 {
		t.concurrently(workers, func(worker int) {
			for i := range each {
				tag := worker*each + i
				t.send(c, 0, tag, raceSize(tag))
			}
		})
		return
	}
	arrivals := make([]atomic.Int32, c.Size()*workers*each)
	t.concurrently(workers, func(int) {
		for range (c.Size() - 1) * each {
			in := newGuarded(large + workers*each)
			status, err := engine.Recv(t.ctx, c, engine.AnySource, engine.AnyTag, in.buf)
			t.received(in, status, err, message{status.Source, status.Tag, raceSize(status.Tag)})
			equal(t, "arrivals of one message", arrivals[status.Source*workers*each+status.Tag].Add(1), 1)
		}
	})
}

func blockedGoroutine(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	joinReceiver := t.background(func() { t.recv(c, peer, 1, large) })
	joinSender := t.background(func() { t.ssend(c, peer, 2, large) })
	joinProber := t.background(func() { t.probe(c, message{c.Rank(), 3, small}) })
	pause()
	for _, size := range bothKinds {
		t.exchange(c, peer, size)
	}
	t.send(c, c.Rank(), 3, small)
	joinProber()
	t.recv(c, c.Rank(), 3, small)
	t.send(c, peer, 1, large)
	joinReceiver()
	t.recv(c, peer, 2, large)
	joinSender()
}

func severalWaiters(t *rank, c *engine.Comm) {
	if c.Rank() == 0 {
		pause()
		t.send(c, 1, 0, large)
		return
	}
	p := post(c, 0, 0, large)
	var outcomes atomic.Int32
	t.concurrently(workers, func(int) {
		if status, err := p.Wait(t.ctx); !errors.Is(err, engine.ErrInvalid) {
			t.received(p.guarded, status, err, message{0, 0, large})
			outcomes.Add(1)
		}
	})
	equal(t, "waiters that got the outcome", outcomes.Load(), 1)
}

func concurrentCollectives(t *rank, c *engine.Comm) {
	comms := generate(3, func(int) *engine.Comm { return t.dup(c) })
	t.concurrently(len(comms), func(i int) {
		child := t.dup(comms[i]) // Communicators made at once must still be distinct.
		for round := range scaled(6) {
			t.sumRanks(child, 1+round%2*(3000+i))
			t.ok(comms[i].Barrier(t.ctx))
		}
	})
}

// collectivesFail asserts that c is of no more use for collectives, and promptly.
func (t *rank) collectivesFail(c *engine.Comm) {
	t.Helper()
	for _, err := range []error{
		c.Barrier(t.ctx),
		engine.Allreduce(t.ctx, c, make([]int, 3), engine.Sum),
		engine.Bcast(t.ctx, c, c.Rank(), make([]byte, 1)),
		errOf(c.Dup(t.ctx)),
		errOf(c.Split(t.ctx, 0, 0)),
	} {
		if err == nil {
			t.Fatal("a collective succeeded after one had failed")
		}
	}
}

func cancelledCollective(t *rank, c *engine.Comm) {
	for _, n := range []int{1, large / 8} {
		broken := t.dup(c)
		t.meet()
		buf := make([]int64, n)
		switch c.Rank() {
		case 0:
			t.fails("Allreduce", engine.Allreduce(t.soon(), broken, buf, engine.Sum), engine.ErrCanceled)
		case 1:
			equal(t, "Allreduce fails", engine.Allreduce(t.ctx, broken, buf, engine.Sum) != nil, true)
		} // Rank 2 stays away, so the collective cannot finish.
		t.meet()
		t.collectivesFail(broken)
		t.sumRanks(c, n)
	}
}

func failedCollective(t *rank, c *engine.Comm) {
	for _, culprit := range []int{0, c.Size() - 1} {
		broken := t.dup(c)
		t.meet()
		buf := make([]int64, large/8)
		if c.Rank() == culprit {
			pause()
			t.fails("Allreduce", engine.Allreduce(t.ctx, broken, buf, nil), engine.ErrInvalid)
		} else {
			equal(t, "Allreduce fails", engine.Allreduce(t.ctx, broken, buf, engine.Sum) != nil, true)
		}
		t.collectivesFail(broken)
		t.exchange(broken, c.Rank()^1, large)
		t.sumRanks(c, 1)
	}
}

// overlappingCollectives has rank 1 come only afterwards, so whichever call is first must block.
func overlappingCollectives(t *rank, c *engine.Comm) {
	broken := t.dup(c)
	if c.Rank() == 0 {
		t.concurrently(2, func(i int) {
			t.fails("Allreduce", engine.Allreduce(t.ctx, broken, []int{i}, engine.Sum), engine.ErrInvalid)
		})
	}
	t.exchange(c, 1-c.Rank(), small) // which follows the word that the collectives are broken
	equal(t, "Allreduce fails", engine.Allreduce(t.ctx, broken, []int{1}, engine.Sum) != nil, true)
	t.collectivesFail(broken)
	t.sumRanks(c, 1)
}

func overlappingAgreements(t *rank, c *engine.Comm) {
	dup := t.dup(c)
	if c.Rank() == 0 {
		t.concurrently(2, func(int) { t.fails("Agree", errOf(dup.Agree(t.ctx, true)), engine.ErrInvalid) })
		t.signal(1)
	} else {
		t.hear(0)
		t.ok(errOf(dup.Agree(t.ctx, true)))
		second, err := dup.Agree(t.ctx, true)
		t.ok(err)
		equal(t, "the outcome of the agreement that overlapped", second, false)
	}
	t.meet()
}
