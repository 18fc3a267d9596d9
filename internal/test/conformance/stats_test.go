package conformance

import (
	"maps"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestStatsShowWhatRan(t *testing.T) {
	if *verbs && !condensed() && !isRank() {
		defer checkDeviceWorks(t)()
	}
	check(t, statsCases)
}

var statsCases = []testCase{
	{name: "up to 8 KiB is eager", run: smallIsEager},
	{name: "the forced protocol runs", traits: eachProtocol, only: forced, run: forcedProtocolRuns},
	{name: "the nearest legal protocol runs", only: forced, run: nearestProtocolRuns},
	{name: "only successful sends count", run: onlySendsCount},
	{name: "the transport moves the bytes", ranks: 3, traits: eachProtocol, run: transportMovesBytes},
	{name: "Alloc memory is copied directly", only: func(cfg config) bool { return cfg.transport == "shm" }, run: allocIsMapped},
}

func forced(cfg config) bool { return cfg.protocol != auto }

type counts = map[string]uint64

// during returns what f adds to this rank's statistics.
func during(c *engine.Comm, f func()) (messages, moved counts) {
	subtract := func(after, before counts) counts {
		added := counts{}
		for name, count := range after {
			if count != before[name] {
				added[name] = count - before[name]
			}
		}
		return added
	}
	before := c.Stats()
	f()
	after := c.Stats()
	return subtract(after.Messages, before.Messages), subtract(after.Moved, before.Moved)
}

func (t *rank) sends(c *engine.Comm, want counts, f func()) {
	t.Helper()
	if got, _ := during(c, f); !maps.Equal(got, want) {
		t.Fatalf("Stats counts the messages %v, want %v", got, want)
	}
}

func smallIsEager(t *rank, c *engine.Comm) {
	t.sends(c, counts{eager: 3}, func() {
		for _, size := range []int{0, small, buffered} {
			p := post(c, 1-c.Rank(), 0, large)
			t.meet()
			t.send(c, 1-c.Rank(), 0, size)
			t.finish(p, message{1 - c.Rank(), 0, size})
		}
	})
}

// sendsToPosted has rank 1 post a receive, and rank 0 learn of it before it sends.
func (t *rank) sendsToPosted(c *engine.Comm, p pattern, size int, protocol string, send func(*engine.Comm, int, int, int)) {
	t.Helper()
	if c.Rank() == 0 {
		t.recv(c, 1, 1, 0)
		t.sends(c, counts{protocol: 1}, func() { send(c, 1, 0, size) })
		return
	}
	receive := post(c, p.source, p.tag, size)
	t.send(c, 0, 1, 0)
	t.finish(receive, message{0, 0, size})
}

func forcedProtocolRuns(t *rank, c *engine.Comm) {
	isendAndWait := func(c *engine.Comm, dst, tag, size int) { t.wait(isend(c, dst, tag, size)) }
	for _, size := range []int{medium, large, big} {
		t.sendsToPosted(c, pattern{0, 0}, size, t.protocol, t.send)
		t.sendsToPosted(c, pattern{0, 0}, size, t.protocol, isendAndWait)
	}
}

func nearestProtocolRuns(t *rank, c *engine.Comm) {
	synchronous, unoffered := t.protocol, t.protocol
	switch t.protocol {
	case hybrid:
		synchronous = senderGet
	case receiverPut:
		unoffered = senderPut
	}
	t.sendsToPosted(c, pattern{0, 0}, large, synchronous, t.ssend)
	t.sendsToPosted(c, pattern{engine.AnySource, engine.AnyTag}, large, unoffered, t.send)
	if c.Rank() == 0 {
		t.sends(c, counts{unoffered: 1}, func() { t.send(c, 1, 0, large) })
	} else {
		t.probe(c, message{0, 0, large})
		t.recv(c, 0, 0, large)
	}
}

func onlySendsCount(t *rank, c *engine.Comm) {
	t.sends(c, counts{}, func() {
		t.cancel("an unmatched send", issend(c, 1-c.Rank(), 0, large))
		t.fails("Send", engine.Send[byte](t.ctx, c, -1, 0, nil), engine.ErrInvalid)
		t.sumRanks(c, large/8)
	})
	snapshot := c.Stats()
	before := snapshot.Messages[eager]
	t.exchange(c, 1-c.Rank(), small)
	equal(t, "an earlier Stats is unchanged", snapshot.Messages[eager], before)
}

// movedByPair returns what the two ends of a transfer moved by the given movers.
func (t *rank) movedByPair(c *engine.Comm, peer int, movers []string, transfer func()) int {
	t.Helper()
	_, moved := during(c, func() {
		t.signal(peer)
		t.hear(peer)
		transfer()
		t.exchange(c, peer, 0) // A staged message may have moved after its send ended.
	})
	sum := 0
	for mover, bytes := range moved {
		if slices.Contains(movers, mover) {
			sum += int(bytes)
		}
	}
	t.tell(peer, sum)
	return sum + t.hear(peer)
}

func transportMovesBytes(t *rank, c *engine.Comm) {
	equal(t, "Transport of oneself", c.Transport(c.Rank()), "self")
	for peer := range c.Size() {
		if peer == c.Rank() {
			continue
		}
		transport := t.transportTo(peer)
		t.exchange(c, peer, small)
		equal(t, "Transport", c.Transport(peer), transport)
		movers := map[string][]string{"shm": {"mapped", "cross-memory", "relay"}, "tcp": {"relay"}, "rdma": {"rdma"}}[transport]
		const size = 1 << 20
		if moved := t.movedByPair(c, peer, movers, func() { t.exchange(c, peer, size) }); moved < 2*size {
			t.Fatalf("%v moved %d of %d bytes; this rank's totals are %v", movers, moved, 2*size, c.Stats().Moved)
		}
	}
}

func allocIsMapped(t *rank, c *engine.Comm) {
	const size = 1 << 20
	memory := t.alloc(c, size+2*guardSize)
	moved := t.movedByPair(c, 1-c.Rank(), []string{"mapped"}, func() { t.transfer(c, 1, memory, size) })
	equal(t, "bytes moved through mappings", moved, size)
	t.ok(engine.Free(c, memory))
}
