package conformance

import (
	"io"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
)

func TestPlannedChannels(t *testing.T) { check(t, plannedCases()) }

// plannedCases run under one protocol setting, since channels take no notice of it.
func plannedCases() []testCase {
	cases := slices.Concat(plannedFlowCases, plannedCommitCases, plannedEndCases)
	if !raceEnabled { // the race detector allocates
		cases = append(cases, testCase{name: "no matching, registration or allocation", run: plannedSteadily})
	}
	for i := range cases {
		cases[i].name, cases[i].only = "planned: "+cases[i].name, underAuto
	}
	return cases
}

var plannedFlowCases = []testCase{
	{name: "every size arrives whole and in order", run: plannedEverySize},
	{name: "the sender waits for a buffer", run: plannedBackPressure},
	{name: "DropOldest keeps the newest", run: plannedDrops},
	{name: "DropOldest never tears a message", run: plannedDropsInFlight},
	{name: "a missed deadline", run: plannedDeadline},
	{name: "priorities and ordinary messages share a link", run: plannedMixture},
	{name: "goroutines share a channel", run: plannedGoroutines},
	{name: "progress is independent", run: plannedProgress},
}

// routeSizes has a size for each way in which a channel's bytes travel.
var routeSizes = []int{small, medium, large}

// A channel is one end of a planned channel whose messages follow from their numbers.
type channel struct {
	*engine.Channel[byte]
	engine.Plan
}

func (ch channel) message(seq int) message { return message{ch.Src, 1000*ch.Tag + seq, ch.Len} }

func declare(c *engine.Comm, plans ...engine.Plan) []channel {
	return generate(len(plans), func(i int) channel { return channel{engine.NewChannel[byte](c, plans[i]), plans[i]} })
}

func (t *rank) commit(c *engine.Comm, plans ...engine.Plan) []channel {
	t.Helper()
	channels := declare(c, plans...)
	t.ok(c.Commit(t.ctx))
	return channels
}

// inSizes returns a plan from rank 0 to rank 1 for each size, which is otherwise like.
func inSizes(like engine.Plan, sizes ...int) []engine.Plan {
	return generate(len(sizes), func(i int) engine.Plan {
		like.Dst, like.Tag, like.Len = 1, i, sizes[i]
		return like
	})
}

func (t *rank) acquire(ch channel, want int) []byte {
	t.Helper()
	buf, seq, err := ch.Acquire(t.ctx)
	t.ok(err)
	equal(t, "seq", seq, uint64(want))
	equal(t, "length", len(buf), ch.Len)
	return buf
}

// put sends the messages from first up to end, and take receives them.
func (t *rank) put(ch channel, first, end int) {
	t.Helper()
	for seq := first; seq < end; seq++ {
		t.ok(ch.Release(ch.message(seq).fill(t.acquire(ch, seq))))
	}
}

func (t *rank) take(ch channel, first, end int) {
	t.Helper()
	for seq := first; seq < end; seq++ {
		buf := t.acquire(ch, seq)
		t.ok(ch.message(seq).begins(buf))
		t.ok(ch.Release(blank(buf)))
	}
}

// carry puts or takes, as befits this rank's end.
func (t *rank) carry(c *engine.Comm, ch channel, first, end int) {
	t.Helper()
	if c.Rank() == ch.Src {
		t.put(ch, first, end)
	} else {
		t.take(ch, first, end)
	}
}

func (t *rank) atEnd(ch channel) {
	t.Helper()
	equal(t, "Acquire after the last message", errOf2(ch.Acquire(t.ctx)), io.EOF)
}

func plannedBytes(c *engine.Comm) uint64 { return c.Stats().Counters["planned.bytes"] }

func (t *rank) channelsAreFreed(c *engine.Comm) {
	t.Helper()
	t.eventually("the channels' memory is freed", func() bool { return plannedBytes(c) == 0 })
}

func plannedEverySize(t *rank, c *engine.Comm) {
	var plans []engine.Plan
	for i, size := range append(everySize()[1:], 512, 513, 32<<10) {
		for _, buffers := range []int{1, 2 + i%4} {
			src := len(plans) % 3 % 2
			plans = append(plans, engine.Plan{Src: src, Dst: 1 - src, Tag: len(plans), Len: size, Buffers: buffers})
		}
	}
	channels := t.commit(c, plans...)
	if plannedBytes(c) == 0 {
		t.Error("open channels take no memory")
	}
	for _, ch := range channels {
		messages := 2*ch.Buffers + 1
		if t.carry(c, ch, 0, messages); c.Rank() == ch.Src {
			t.ok(ch.Close(t.ctx))
		} else {
			t.atEnd(ch)
			t.atEnd(ch)
		}
		stats := ch.Stats()
		equal(t, "messages, drops and misses", [3]uint64{stats.Messages, stats.Drops, stats.Misses}, [3]uint64{uint64(messages)})
	}
	t.channelsAreFreed(c)

	numbers := engine.NewChannel[complex128](c, engine.Plan{Dst: 1, Len: 3, Buffers: 1})
	t.ok(c.Commit(t.ctx))
	buf, _, err := numbers.Acquire(t.ctx)
	t.ok(err)
	want := [3]complex128{1, 2i, 3}
	if c.Rank() == 0 {
		copy(buf, want[:])
	}
	equal(t, "elements", len(buf), len(want))
	equal(t, "values", [3]complex128(buf), want)
	t.ok(numbers.Release(buf))
}

func plannedBackPressure(t *rank, c *engine.Comm) {
	const buffers = 6
	for _, ch := range t.commit(c, inSizes(engine.Plan{Buffers: buffers}, routeSizes...)...) {
		held := generate(buffers, func(seq int) []byte { return t.acquire(ch, seq) })
		t.fails("Acquire with every buffer in hand", errOf2(ch.Acquire(t.soon())), engine.ErrCanceled)
		slices.Reverse(held)
		if c.Rank() == 0 {
			for seq, buf := range held {
				t.ok(ch.Release(ch.message(seq).fill(buf)))
			}
			t.fails("Acquire with every buffer sent", errOf2(ch.Acquire(t.soon())), engine.ErrCanceled)
			t.signal(1)
			t.put(ch, buffers, buffers+2)
			continue
		}
		// One buffer is enough to go on with, and those in hand stay as they are.
		t.hear(0)
		t.ok(ch.Release(held[0]))
		t.take(ch, buffers, buffers+2)
		for i := 1; i < buffers; i++ {
			t.ok(ch.message(buffers - 1 - i).begins(held[i]))
			t.ok(ch.Release(held[i]))
		}
	}
}

func plannedDrops(t *rank, c *engine.Comm) {
	const buffers, messages = 3, 20
	for _, ch := range t.commit(c, inSizes(engine.Plan{Buffers: buffers, DropOldest: true}, routeSizes...)...) {
		if c.Rank() == 0 {
			t.put(ch, 0, 1)
			t.hear(1)
			t.put(ch, 1, messages)
			t.ok(ch.Close(t.ctx))
			t.signal(1)
			equal(t, "messages released", ch.Stats().Messages, messages)
			continue
		}
		first := t.acquire(ch, 0)
		t.signal(0)
		t.hear(0)
		t.take(ch, messages-(buffers-1), messages)
		t.atEnd(ch)
		t.ok(ch.message(0).begins(first))
		t.ok(ch.Release(first))
		equal(t, "messages acquired", ch.Stats().Messages, buffers)
		equal(t, "drops", ch.Stats().Drops, messages-buffers)
	}
	t.channelsAreFreed(c)
}

func plannedDropsInFlight(t *rank, c *engine.Comm) {
	messages := scaled(200)
	for _, ch := range t.commit(c, inSizes(engine.Plan{Buffers: 1, DropOldest: true}, routeSizes...)...) {
		if c.Rank() == 0 {
			t.put(ch, 0, messages) // the last must arrive with no Close to push it
			t.hear(1)
			continue
		}
		for next := 0; next < messages; {
			buf, seq, err := ch.Acquire(t.ctx)
			t.ok(err)
			if int(seq) < next {
				t.Fatalf("message %d comes after %d", seq, next-1)
			}
			t.ok(ch.message(int(seq)).begins(buf))
			t.ok(ch.Release(buf))
			next = int(seq) + 1
		}
		equal(t, "messages and drops", ch.Stats().Messages+ch.Stats().Drops, uint64(messages))
		t.signal(0)
	}
}

func plannedDeadline(t *rank, c *engine.Comm) {
	deadline := 30 * moment()
	channels := t.commit(c,
		engine.Plan{Dst: 1, Tag: 0, Len: small, Buffers: 2, Deadline: deadline},
		engine.Plan{Dst: 1, Tag: 1, Len: small, Buffers: 2, Deadline: time.Hour})
	tight, loose := channels[0], channels[1]
	start := time.Now()
	t.meet()
	if c.Rank() == 0 {
		t.put(tight, 0, 2)
		t.put(loose, 0, 1)
		t.signal(1)
		t.put(tight, 2, 3) // a missed message gives its buffer back
		return
	}
	t.hear(0)
	clockError := tight.Stats().ClockError
	time.Sleep(deadline + 2*clockError + moment())
	for want := range uint64(2) {
		buf, seq, err := tight.Acquire(t.ctx)
		t.fails("a late message", err, engine.ErrLate)
		equal(t, "its seq", seq, want)
		equal(t, "it has a buffer", buf != nil, false)
	}
	t.take(loose, 0, 1)
	equal(t, "misses", [2]uint64{tight.Stats().Misses, loose.Stats().Misses}, [2]uint64{2, 0})
	for _, ch := range channels {
		s, elapsed := ch.Stats(), time.Since(start)
		if s.MeanLatency < deadline || s.MaxLatency < s.MeanLatency || s.MaxLatency > elapsed+clockError+s.ClockError {
			t.Errorf("%+v, for messages that took from %v to %v", s, deadline, elapsed)
		}
	}
}

func plannedMixture(t *rank, c *engine.Comm) {
	var plans []engine.Plan
	for _, size := range []int{small, buffered, 2 * large} {
		for priority := -1; priority <= 1; priority++ {
			src := len(plans) % 2
			plans = append(plans, engine.Plan{Src: src, Dst: 1 - src, Tag: len(plans), Len: size, Buffers: 3, Priority: priority})
		}
	}
	channels, messages := t.commit(c, plans...), scaled(25)
	join := t.background(func() {
		for range messages {
			t.exchange(c, 1-c.Rank(), large)
		}
	})
	t.concurrently(len(channels), func(i int) {
		if t.carry(c, channels[i], 0, messages); c.Rank() == channels[i].Src {
			t.ok(channels[i].Close(t.ctx))
		}
	})
	join()
	t.channelsAreFreed(c)
}

func plannedGoroutines(t *rank, c *engine.Comm) {
	const goroutines = 5
	each := scaled(20)
	for _, ch := range t.commit(c, inSizes(engine.Plan{Buffers: 4}, small, 40<<10)...) {
		seen := make([]atomic.Int32, goroutines*each)
		t.concurrently(goroutines, func(int) {
			for range each {
				buf, seq, err := ch.Acquire(t.ctx)
				if t.ok(err); c.Rank() == 0 {
					ch.message(0).fill(buf)
				} else {
					t.ok(ch.message(0).begins(buf))
					equal(t, "times that a message came", seen[seq].Add(1), 1)
					blank(buf)
				}
				t.ok(ch.Release(buf))
			}
		})
	}
}

func plannedProgress(t *rank, c *engine.Comm) {
	size := big
	if *verbs {
		size = big / 4
	}
	ch := t.commit(c, engine.Plan{Dst: 1, Len: size, Buffers: 2})[0]
	if c.Rank() == 0 {
		t.put(ch, 0, 2)
		t.hear(1)
		t.put(ch, 2, 4)
		t.ok(ch.Close(t.ctx))
		t.signal(1)
		return
	}
	t.take(ch, 0, 2) // while the sender makes no call
	t.signal(0)
	t.hear(0) // and now it closes while this rank makes none
	t.take(ch, 2, 4)
	t.atEnd(ch)
}

// plannedSteadily counts from the first message on. Only allocations are taken from the best
// of some batches, since the runtime makes a few.
func plannedSteadily(t *rank, c *engine.Comm) {
	const batches, rounds = 4, 10
	plans := inSizes(engine.Plan{Buffers: 3}, routeSizes...)
	plans = append(plans, engine.Plan{Src: 1, Len: medium, Buffers: 1, Priority: 1, Deadline: time.Hour, DropOldest: true})
	channels := t.commit(c, plans...)
	stockWaitRecords()
	t.meet()
	counted := c.Stats().Counters
	least := uint64(math.MaxUint64)
	var before, after runtime.MemStats
	for range batches {
		runtime.ReadMemStats(&before)
		for range rounds {
			for _, ch := range channels {
				buf, _, err := ch.Acquire(t.ctx)
				t.ok(err)
				t.ok(ch.Release(buf))
			}
		}
		runtime.ReadMemStats(&after)
		least = min(least, after.Mallocs-before.Mallocs)
	}
	if least >= rounds/2 {
		t.Errorf("%d rounds made %d allocations, at best", rounds, least)
	}
	counters := c.Stats().Counters
	for _, name := range []string{"envelopes.sent", "envelopes.received", "rdma.registrations"} {
		equal(t, name, counters[name], counted[name])
	}
}
