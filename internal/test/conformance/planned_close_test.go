package conformance

import (
	"context"

	"github.com/tryst/tryst/engine"
)

var plannedEndCases = []testCase{
	{name: "the receiver closes", run: receiverCloses},
	{name: "Close with an ended context says if it drops", run: senderGivesUp},
	{name: "the communicator is closed", run: plannedCommCloses},
	{name: "the communicator is revoked", run: plannedRevoked},
	{name: "the world's Close hands over", traits: ownWorld, run: plannedWorldCloses},
	{name: "the peer dies", traits: kills, dies: []int{1}, run: plannedPeerDies},
}

// awaiting has a goroutine wait in Acquire, and returns its error once asked.
func (t *rank) awaiting(ch channel) (outcome func() error) {
	var err error
	join := t.background(func() { err = errOf2(ch.Acquire(t.ctx)) })
	pause()
	return func() error {
		join()
		return err
	}
}

func receiverCloses(t *rank, c *engine.Comm) {
	for _, ch := range t.commit(c, inSizes(engine.Plan{Buffers: 3}, routeSizes...)...) {
		if c.Rank() == 0 {
			t.put(ch, 0, 1)
			held := [][]byte{t.acquire(ch, 1), t.acquire(ch, 2)}
			t.ok(ch.Release(held[0]))
			t.signal(1)
			t.lost("a pending Acquire", errOf2(ch.Acquire(t.ctx)), 1, true)
			t.lost("Release", ch.Release(held[1]), 1, true)
			t.ok(ch.Close(t.ctx))
			continue
		}
		held := t.acquire(ch, 0)
		t.hear(0)
		t.ok(ch.Close(t.ctx))
		t.ok(ch.Close(t.ctx))
		t.fails("Acquire", errOf2(ch.Acquire(t.ctx)), engine.ErrClosed)
		pause()
		t.ok(ch.message(0).begins(held))
		t.fails("Release", ch.Release(held), engine.ErrClosed)
	}
	t.channelsAreFreed(c)

	idle := t.commit(c, engine.Plan{Dst: 1, Len: small, Buffers: 1})[0]
	if c.Rank() == 1 {
		outcome := t.awaiting(idle)
		t.ok(idle.Close(t.ctx))
		t.fails("a pending Acquire", outcome(), engine.ErrClosed)
	}
	t.channelsAreFreed(c)
}

// Either outcome of the race is right, as long as both ends see the same.
func senderGivesUp(t *rank, c *engine.Comm) {
	const messages = 4
	size := big
	if *verbs {
		size = large
	}
	ch := t.commit(c, engine.Plan{Dst: 1, Len: size, Buffers: messages})[0]
	switch {
	case c.Rank() == 0:
		held := generate(messages, func(seq int) []byte { return ch.message(seq).fill(t.acquire(ch, seq)) })
		for _, buf := range held {
			t.ok(ch.Release(buf))
		}
		ctx, cancel := context.WithCancel(t.ctx)
		cancel()
		if err := ch.Close(ctx); err != nil {
			t.fails("Close", err, engine.ErrCanceled)
			t.tell(1, 1)
		} else {
			t.tell(1, 0)
		}
	case t.hear(0) == 0:
		t.take(ch, 0, messages)
		t.atEnd(ch)
	default:
		t.lost("Acquire", t.drain(ch), 0, true)
	}
	t.channelsAreFreed(c)
}

// drain takes messages, which must be whole and in order, and returns the error that ends them.
func (t *rank) drain(ch channel) error {
	t.Helper()
	for want := 0; ; want++ {
		buf, seq, err := ch.Acquire(t.ctx)
		if err != nil {
			return err
		}
		equal(t, "seq", seq, uint64(want))
		t.ok(ch.message(want).begins(buf))
		t.ok(ch.Release(buf))
	}
}

// bothWays commits a channel of each route's size from rank 0, and a last one to it.
func (t *rank) bothWays(c *engine.Comm) (out []channel, back channel) {
	t.Helper()
	channels := t.commit(c, append(inSizes(engine.Plan{Buffers: 2}, routeSizes...), engine.Plan{Src: 1, Len: large, Buffers: 1})...)
	return channels[:len(routeSizes)], channels[len(routeSizes)]
}

// closeAfterRelease has rank 0 close c with messages under way, which rank 1 must still get.
func (t *rank) closeAfterRelease(c *engine.Comm) {
	out, back := t.bothWays(c)
	if c.Rank() == 0 {
		outcome := t.awaiting(back)
		t.hear(1)
		for _, ch := range out {
			t.put(ch, 0, 2)
		}
		t.ok(c.Close(t.ctx))
		t.signal(1)
		t.fails("a pending Acquire", outcome(), engine.ErrClosed)
		t.fails("Acquire", errOf2(out[0].Acquire(t.ctx)), engine.ErrClosed)
		t.fails("Commit", c.Commit(t.ctx), engine.ErrClosed)
		t.ok(out[0].Close(t.ctx))
		return
	}
	held := t.acquire(back, 0)
	t.signal(0)
	t.hear(0)
	for _, ch := range out {
		t.take(ch, 0, 2)
		t.lost("Acquire", errOf2(ch.Acquire(t.ctx)), 0, true)
	}
	t.lost("the sender's Acquire", errOf2(back.Acquire(t.ctx)), 0, true)
	t.lost("Release", back.Release(held), 0, true)
	t.channelsAreFreed(c)
	t.ok(c.Close(t.ctx))
	t.fails("Acquire on an ended channel of a closed communicator", errOf2(out[0].Acquire(t.ctx)), engine.ErrClosed)
}

func plannedCommCloses(t *rank, c *engine.Comm) {
	t.closeAfterRelease(t.dup(c))
	t.channelsAreFreed(c)
}

func plannedWorldCloses(t *rank, c *engine.Comm) { t.closeAfterRelease(c) }

func plannedRevoked(t *rank, c *engine.Comm) {
	dup := t.dup(c)
	out, back := t.bothWays(dup)
	awaited, filled := back, out[len(out)-1]
	if c.Rank() == 1 {
		awaited, filled = out[0], back
	}
	held := t.acquire(filled, 0)
	outcome := t.awaiting(awaited)
	if t.meet(); c.Rank() == 0 {
		dup.Revoke()
	}
	t.fails("a pending Acquire", outcome(), engine.ErrRevoked)
	t.fails("Release", filled.Release(held), engine.ErrRevoked)
	t.fails("Acquire", errOf2(filled.Acquire(t.ctx)), engine.ErrRevoked)
	t.fails("Commit", dup.Commit(t.ctx), engine.ErrRevoked)
	t.ok(filled.Close(t.ctx))
	t.channelsAreFreed(c)
	t.ok(dup.Close(t.ctx))
}

func plannedPeerDies(t *rank, c *engine.Comm) {
	out, back := t.bothWays(c)
	if c.Rank() == 1 {
		t.put(back, 0, 1)
		t.hear(0)
		t.die()
	}
	delivered := t.acquire(back, 0)
	outcomes := []func() error{t.awaiting(back)}
	for _, ch := range out {
		t.put(ch, 0, 2)
		outcomes = append(outcomes, t.awaiting(ch))
	}
	t.signal(1)
	for _, outcome := range outcomes {
		t.lost("a pending Acquire", outcome(), 1, false)
	}
	t.ok(back.message(0).begins(delivered))
	t.ok(back.Release(delivered))
	t.lost("Close", out[0].Close(t.ctx), 1, false)
	t.channelsAreFreed(c)
	declare(c, engine.Plan{Dst: 1, Len: 1, Buffers: 1})
	t.lost("Commit", c.Commit(t.ctx), 1, false)
}
