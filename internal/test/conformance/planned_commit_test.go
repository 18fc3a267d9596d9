package conformance

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/tryst/tryst/engine"
)

var plannedCommitCases = []testCase{
	{name: "Commit admits all or none, and names the misfit", ranks: 3, run: commitRefuses},
	{name: "a cancelled Commit fails on all", run: commitCancelled},
	{name: "wrong calls", ranks: 3, run: plannedMisuse},
}

func commitRefuses(t *rank, c *engine.Comm) {
	type plan = engine.Plan
	refuses := func(want error, words string, misfit func()) {
		t.Helper()
		sound := declare(c, plan{Src: 2, Tag: 1, Len: small, Buffers: 1})[0]
		misfit()
		err := c.Commit(t.ctx)
		if t.fails("Commit", err, want); !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), "with tag 77") {
			t.Fatalf("the error %q does not name the channel and %q", err, words)
		}
		t.fails("Acquire on a refused channel", errOf2(sound.Acquire(t.ctx)), engine.ErrInvalid)
		t.channelsAreFreed(c)
	}
	all := func(plans ...plan) func() { return func() { declare(c, plans...) } }
	usual := plan{Dst: 1, Tag: 77, Len: small, Buffers: 2}

	refuses(engine.ErrInvalid, "ranks 0 to 2", all(plan{Dst: 3, Tag: 77, Len: 1, Buffers: 1}))
	refuses(engine.ErrInvalid, "two ranks", all(plan{Tag: 77, Len: 1, Buffers: 1}))
	refuses(engine.ErrInvalid, "Len is -1", all(plan{Dst: 1, Tag: 77, Len: -1, Buffers: 1}))
	refuses(engine.ErrInvalid, "twice", all(usual, usual))
	refuses(engine.ErrMismatch, "rank 0 does not", func() {
		if c.Rank() == 1 {
			declare(c, usual)
		}
	})
	refuses(engine.ErrMismatch, "Buffers 2 on rank 0", all(plan{Dst: 1, Tag: 77, Len: 1, Buffers: 2 + c.Rank()}))
	refuses(engine.ErrMismatch, "int8", func() {
		if c.Rank() == 0 {
			engine.NewChannel[int8](c, usual)
		} else {
			declare(c, usual)
		}
	})
	refuses(engine.ErrLimit, "bytes at each end", all(plan{Dst: 1, Tag: 77, Len: math.MaxInt, Buffers: 1000}))
	refuses(engine.ErrLimit, "the most is", all(plan{Dst: 1, Tag: 77, Len: 1, Buffers: math.MaxInt}))
	refuses(engine.ErrLimit, "period", all(plan{Dst: 1, Tag: 77, Len: big, Buffers: 2, Period: time.Microsecond}))
	if !*verbs { // each measurement of a rate takes an emulated host long
		refuses(engine.ErrLimit, "deadline", all(plan{Dst: 1, Tag: 77, Len: small, Buffers: 2, Deadline: time.Nanosecond}))
	}

	t.ok(c.Commit(t.ctx)) // of nothing
	ring := t.commit(c, generate(3, func(src int) plan { return plan{Src: src, Dst: (src + 1) % 3, Len: medium, Buffers: 1} })...)
	t.put(ring[c.Rank()], 0, 1)
	t.take(ring[(c.Rank()+2)%3], 0, 1)
}

func commitCancelled(t *rank, c *engine.Comm) {
	dup := t.dup(c)
	ch := declare(dup, engine.Plan{Dst: 1, Len: large, Buffers: 2})[0]
	ctx := t.ctx
	if c.Rank() == 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		cancel()
	}
	t.fails("Commit", dup.Commit(ctx), engine.ErrCanceled)
	t.fails("Acquire", errOf2(ch.Acquire(t.ctx)), engine.ErrInvalid)
	t.channelsAreFreed(c)
	t.meet()
	t.ok(dup.Close(t.ctx))
}

func plannedMisuse(t *rank, c *engine.Comm) {
	isInvalid := func(what string, ch *engine.Channel[byte]) {
		t.Helper()
		t.fails("Acquire on "+what, errOf2(ch.Acquire(t.ctx)), engine.ErrInvalid)
		t.fails("Release on "+what, ch.Release(make([]byte, small)), engine.ErrInvalid)
		equal(t, "Stats of "+what, ch.Stats(), engine.ChannelStats{})
	}
	plans := inSizes(engine.Plan{Buffers: 2}, small, small)
	var none *engine.Comm
	t.fails("Commit on a nil Comm", none.Commit(t.ctx), engine.ErrInvalid)
	for _, ch := range []*engine.Channel[byte]{nil, {}, engine.NewChannel[byte](none, plans[0])} {
		isInvalid("a channel of no communicator", ch)
		t.ok(ch.Close(t.ctx))
	}
	channels := declare(c, plans...)
	ch, other := channels[0], channels[1]
	isInvalid("a channel before Commit", ch.Channel)
	t.ok(c.Commit(t.ctx))
	if c.Rank() == 2 {
		isInvalid("a channel of two other ranks", ch.Channel)
		t.ok(ch.Close(t.ctx))
		return
	}
	buf := t.acquire(ch, 0)
	for _, wrong := range [][]byte{nil, buf[:1], buf[1:], make([]byte, small)} {
		t.fails("Release of another slice", ch.Release(wrong), engine.ErrInvalid)
	}
	t.fails("Release to another channel", other.Release(buf), engine.ErrInvalid)
	t.ok(ch.Release(buf))
	t.fails("a second Release", ch.Release(buf), engine.ErrInvalid)
	t.carry(c, ch, 1, 4)
}
