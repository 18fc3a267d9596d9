package conformance

import (
	"math"
	"os/exec"
	"strings"
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestPointToPointCalls(t *testing.T) { check(t, callCases) }

var callCases = []testCase{
	{name: "Ssend ends only once matched", run: ssendWaitsForMatch},
	{name: "Sendrecv shifts round a ring", ranks: 3, run: sendrecvRing},
	{name: "Sendrecv shifts along a line", ranks: 3, run: sendrecvLine},
	{name: "Probe sees what Recv would get, and leaves it", run: probeLeavesMessage},
	{name: "Probe does not see a matched message", run: probeSkipsMatched},
	{name: "RecvGrow grows only if it must", traits: unchecked, run: recvGrowGrows},
	{name: "RecvGrow keeps its place among receives", run: recvGrowKeepsItsPlace},
	{name: "everyone sends to everyone", ranks: 4, run: allToAll},
	{name: "children inherit no descriptor", traits: ownProcess | oneHost, only: underAuto, run: childrenInheritNothing},
}

func ssendWaitsForMatch(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	for _, size := range []int{0, small, medium, large} {
		other := post(c, peer, 1, size)
		sent := issend(c, peer, 0, size)
		t.probe(c, message{peer, 0, size})
		t.send(c, peer, 1, size)
		t.finish(other, message{peer, 1, size})
		t.exchange(c, peer, small)
		t.pending("a synchronous send that was only probed", sent)
		t.meet()
		t.recv(c, peer, 0, size)
		t.wait(sent)
	}
}

func sendrecvRing(t *rank, c *engine.Comm) {
	next, previous := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
	for _, size := range everySize() {
		in := newGuarded(size + c.Size())
		out := message{c.Rank(), next, size + c.Rank()}
		status, err := engine.Sendrecv(t.ctx, c, next, out.tag, out.bytes(), previous, c.Rank(), in.buf)
		t.received(in, status, err, message{previous, c.Rank(), size + previous})
	}
}

func sendrecvLine(t *rank, c *engine.Comm) {
	next, previous := c.Rank()+1, c.Rank()-1
	if next == c.Size() {
		next = engine.NoRank
	}
	if previous < 0 {
		previous = engine.NoRank
	}
	in := newGuarded(large)
	status, err := engine.Sendrecv(t.ctx, c, next, 0, message{c.Rank(), 0, large}.bytes(), previous, engine.AnyTag, in.buf)
	if previous == engine.NoRank {
		t.ok(err)
		equal(t, "Count", status.Count, 0)
	} else {
		t.received(in, status, err, message{previous, 0, large})
	}
}

func probeLeavesMessage(t *rank, c *engine.Comm) {
	messages := []message{{0, 7, large}, {0, 7, small}, {0, 8, medium}, {0, 7, 0}}
	if c.Rank() == 0 {
		t.hear(1)
		pause()
		t.wait(generate(len(messages), func(i int) engine.Request { return isend(c, 1, messages[i].tag, messages[i].size) })...)
		return
	}
	t.nothingWaits(c)
	t.signal(0)
	t.probe(c, messages[2])
	for _, m := range messages {
		for _, p := range patternsFor(m.tag) {
			status, err := engine.Probe[byte](t.ctx, c, p.source, p.tag)
			t.ok(err)
			equal(t, "Probe's status", status, m.status())
			status, found, err := engine.Iprobe[byte](c, p.source, p.tag)
			t.ok(err)
			equal(t, "Iprobe finds it", found, true)
			equal(t, "Iprobe's status", status, m.status())
		}
		t.recv(c, 0, m.tag, m.size)
	}
	t.nothingWaits(c)
}

func probeSkipsMatched(t *rank, c *engine.Comm) {
	if c.Rank() == 0 {
		t.hear(1)
		t.send(c, 1, 0, large)
		t.send(c, 1, 0, large+1)
		return
	}
	p := post(c, 0, 0, large)
	t.signal(0)
	t.eventually("Iprobe finds a message", func() bool {
		status, found, err := engine.Iprobe[byte](c, 0, 0)
		t.ok(err)
		if found {
			equal(t, "Count", status.Count, large+1)
		}
		return found
	})
	t.finish(p, message{0, 0, large})
	t.recv(c, 0, 0, large+1)
}

func recvGrowGrows(t *rank, c *engine.Comm) {
	for _, n := range []int{0, 3, medium / 4, large / 4} {
		m := message{0, 0, 4 * n}
		for i, buf := range [][]int32{nil, make([]int32, n/2), make([]int32, n+9), make([]int32, 0, n+9)} {
			if c.Rank() == 0 {
				t.send(c, 1, 0, m.size)
				continue
			}
			limit := []int{n, math.MaxInt, n + 9, n + 9}[i]
			got, status, err := engine.RecvGrow(t.ctx, c, 0, 0, buf, limit)
			t.ok(err)
			equal(t, "status", status, engine.Status{Count: n})
			equal(t, "length", len(got), n)
			t.ok(m.begins(engine.Bytes(got)))
			if n > 0 && cap(buf) >= n {
				equal(t, "a buffer with room is used", &got[0], &buf[:1][0])
			}
		}
	}
}

// recvGrowKeepsItsPlace catches a RecvGrow that probes and then receives.
func recvGrowKeepsItsPlace(t *rank, c *engine.Comm) {
	each := scaled(10)
	if c.Rank() == 0 {
		for i := range workers * each {
			t.send(c, 1, 0, raceSize(i))
		}
		return
	}
	t.concurrently(workers, func(int) {
		for range each {
			got, status, err := engine.RecvGrow[byte](t.ctx, c, 0, 0, nil, big)
			t.ok(err)
			equal(t, "length", len(got), status.Count)
			t.ok(message{0, 0, status.Count}.begins(got))
		}
	})
}

// allToAll also has every pair connect from both ends at once.
func allToAll(t *rank, c *engine.Comm) {
	for _, size := range bothKinds {
		sends := generate(c.Size(), func(peer int) engine.Request { return isend(c, peer, peer, size) })
		receives := generate(c.Size(), func(peer int) posted { return post(c, peer, c.Rank(), size) })
		for peer, p := range receives {
			t.finish(p, message{peer, c.Rank(), size})
		}
		t.wait(sends...)
	}
}

func childrenInheritNothing(t *rank, c *engine.Comm) {
	memory := t.alloc(c, large+2*guardSize)
	t.transfer(c, 0, memory, large)
	join := t.background(func() {
		for range 2 {
			listing, err := exec.CommandContext(t.ctx, "ls", "-l", "/proc/self/fd").Output()
			t.ok(err)
			for _, kind := range []string{"socket:", "memfd:", "anon_inode:", "infiniband"} {
				if strings.Contains(string(listing), kind) {
					t.Fatalf("a child inherited a descriptor:\n%s", listing)
				}
			}
		}
	})
	for round := range scaled(20) {
		t.transfer(c, round%2, memory, large-round)
		t.exchange(c, 1-c.Rank(), large)
	}
	join()
	t.ok(engine.Free(c, memory))
}

func TestWildcardsAreDistinctAndFarBelowZero(t *testing.T) {
	seen := map[int]bool{}
	for _, value := range []int{engine.AnySource, engine.AnyTag, engine.NoRank} {
		if value > -1000 || seen[value] {
			t.Errorf("a wildcard is %d", value)
		}
		seen[value] = true
	}
}

func TestAProgramByItselfIsAJobOfOneRank(t *testing.T) {
	defer checkLeaks(t)()
	ctx, stop := watch(t, t.Context(), patience())
	defer stop()
	world, err := engine.Init(ctx)
	if err != nil {
		t.Fatal(err)
	}
	if world.Rank() != 0 || world.Size() != 1 {
		t.Errorf("rank %d of %d, want 0 of 1", world.Rank(), world.Size())
	}
	r := &rank{T: t, ctx: ctx}
	r.exchange(world, 0, large)
	r.sumRanks(world, 1)
	r.ok(world.Close(ctx))
}
