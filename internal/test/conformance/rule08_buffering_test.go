package conformance

import (
	"runtime"
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestRule08SendMayBuffer(t *testing.T) { check(t, bufferingCases) }

var bufferingCases = []testCase{
	{name: "64 sends of 8 KiB need no receive, again and again", run: budgetLasts},
	{name: "each sender has its own budget", ranks: 4, traits: smallOnly, run: budgetPerSender},
	{name: "sends to oneself are buffered too", ranks: 1, traits: smallOnly, run: budgetToSelf},
	{name: "a flooded receiver asks for the last message first", traits: smallOnly, run: lastMessageFirst},
	{name: "a flooded receiver's memory levels off", traits: heavy | ownWorld | ownProcess, run: memoryLevelsOff},
	{name: "past the limit sends wait and a receive gives ErrLimit", traits: heavy | ownWorld, run: pastTheLimit},
	{name: "many senders share one budget, which a receive can reach past", ranks: 4, traits: heavy | ownWorld | ownProcess,
		only: func(cfg config) bool { return cfg.transport == "shm" }, run: oneBudget},
	{name: "a rank's own requests have no limit", traits: heavy | ownWorld, run: manyOwnRequests},
}

const (
	budget          = 64      // messages of up to 8 KiB
	unreceivedLimit = 1 << 20 // messages from one sender
)

func budgetLasts(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	for range scaled(10) {
		for tag := range budget {
			t.send(c, peer, tag, buffered)
		}
		t.meet()
		for tag := range budget {
			t.recv(c, peer, budget-1-tag, buffered)
		}
		t.meet()
	}
}

// budgetPerSender has rank 1 use up all it can before the others begin.
func budgetPerSender(t *rank, c *engine.Comm) {
	flood := scaled(1500)
	var sends []engine.Request
	switch c.Rank() {
	case 0:
		t.probe(c, message{1, 1, 0})
	case 1:
		out := message{1, 0, buffered}.bytes()
		sends = generate(flood, func(int) engine.Request { return engine.Isend(c, 0, 0, out) })
		sends = append(sends, isend(c, 0, 1, 0))
	}
	t.meet()
	if c.Rank() > 1 {
		for range budget {
			t.send(c, 0, 0, buffered)
		}
	}
	t.meet()
	if c.Rank() == 0 {
		for source, count := range []int{0, flood, budget, budget} {
			for range count {
				t.recv(c, source, 0, buffered)
			}
		}
		t.recv(c, 1, 1, 0)
	}
	t.wait(sends...)
}

func budgetToSelf(t *rank, c *engine.Comm) {
	for tag := range budget {
		t.send(c, 0, tag, buffered)
	}
	for tag := range budget {
		t.recvAs(c, 0, engine.AnyTag, message{0, tag, buffered})
	}
}

// flood starts count sends of size bytes, each tagged with its number.
func flood(c *engine.Comm, dst, count, size int) []engine.Request {
	out := message{size: size}.bytes()
	return generate(count, func(tag int) engine.Request { return engine.Isend(c, dst, tag, out) })
}

func (t *rank) recvFlooded(c *engine.Comm, tag, wantTag int, in []byte) {
	status, err := engine.Recv(t.ctx, c, 0, tag, blank(in))
	t.ok(err)
	equal(t, "status", status, engine.Status{Source: 0, Tag: wantTag, Count: len(in)})
	t.ok(message{size: len(in)}.begins(in))
}

func lastMessageFirst(t *rank, c *engine.Comm) {
	const size = 4 << 10
	count := scaled(2000)
	if c.Rank() == 0 {
		sends := flood(c, 1, count, size)
		t.signal(1)
		t.wait(sends...)
		return
	}
	t.hear(0)
	in := make([]byte, size)
	t.recvFlooded(c, count-1, count-1, in)
	for tag := range count - 1 {
		t.recvFlooded(c, engine.AnyTag, tag, in)
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func memoryLevelsOff(t *rank, c *engine.Comm) {
	const count = 50_000
	before := liveHeap()
	t.meet()
	if c.Rank() == 0 {
		t.wait(flood(c, 1, count, buffered)...)
		return
	}
	in := make([]byte, buffered)
	t.recvFlooded(c, count-1, count-1, in)
	if growth := liveHeap() - before; growth > count*buffered/4 {
		t.Errorf("the receiver holds %d MiB for a flood of %d MiB", growth>>20, count*buffered>>20)
	}
	for tag := range count - 1 {
		t.recvFlooded(c, engine.AnyTag, tag, in)
	}
}

func pastTheLimit(t *rank, c *engine.Comm) {
	const count, million = unreceivedLimit + 1000, 1_000_000
	if c.Rank() == 0 {
		sends := flood(c, 1, count, 1)
		t.hear(1)
		t.pending("a send past the limit", sends[count-1])
		t.signal(1)
		t.wait(sends...)
		return
	}
	in := make([]byte, 1)
	t.recvFlooded(c, million-1, million-1, in)
	// One receive is pending when the limit is reached, and one comes after.
	for range 2 {
		t.fails("a receive past the limit", errOf(engine.Recv(t.ctx, c, 0, count-1, in)), engine.ErrLimit)
	}
	t.signal(0)
	t.hear(0)
	for tag := range count {
		if tag != million-1 {
			t.recvFlooded(c, engine.AnyTag, tag, in)
		}
	}
}

func manyOwnRequests(t *rank, c *engine.Comm) {
	const count = unreceivedLimit + 1000
	values := make([]int32, count)
	if c.Rank() == 0 {
		t.hear(1)
		for i := range count {
			t.ok(engine.Send(t.ctx, c, 1, i%7, []int32{int32(i)}))
		}
		return
	}
	receives := generate(count, func(i int) engine.Request { return engine.Irecv(c, 0, i%7, values[i:i+1]) })
	t.signal(0)
	t.wait(receives...)
	for i, value := range values {
		equal(t, "value", int(value), i)
	}
}

// oneBudget has three ranks send until they wait, and then asks for a message that is behind the flood of one.
func oneBudget(t *rank, c *engine.Comm) {
	const count, bookkeeping = 700_000, 300 // bytes for a message
	if c.Rank() != 0 {
		for i := range count {
			t.ok(engine.Send(t.ctx, c, 0, 0, []int32{int32(i)}))
		}
		t.send(c, 0, 1, small)
		return
	}
	unrelated := post(c, 0, 2, small)
	before, senders := liveHeap(), c.Size()-1
	t.eventually("the budget is used up", func() bool {
		counters := c.Stats().Counters
		return counters["peers.stalled"] > 0 && counters["unexpected.messages"] >= unreceivedLimit
	})
	pause()
	if growth := liveHeap() - before; growth > unreceivedLimit*5/4*bookkeeping {
		t.Errorf("the receiver holds %d MiB", growth>>20)
	}
	for source := 1; source <= senders; source++ {
		t.recv(c, source, 1, small)
		in := []int32{0}
		for i := range count {
			t.ok(errOf(engine.Recv(t.ctx, c, source, 0, in)))
			equal(t, "value", int(in[0]), i)
		}
	}
	t.cancel("a receive that no flood concerns", unrelated.Request)
}
