package conformance

import (
	"math"
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestGroups(t *testing.T) { check(t, groupCases) }

var groupCases = []testCase{
	{name: "Dup keeps the ranks", ranks: 3, traits: smallOnly, run: dupKeepsRanks},
	{name: "Split orders by key, then by rank", ranks: 5, traits: smallOnly, run: splitOrders},
	{name: "Split leaves out negative colors", ranks: 3, traits: smallOnly, run: splitLeavesOut},
	{name: "ranks with different histories agree on a communicator", ranks: 4, run: unevenHistories},
	{name: "a closed communicator's messages reach no later one", run: closedLeavesNothing},
}

// hasMembers asserts that c's ranks are these ranks of the case, and reach each other.
func (t *rank) hasMembers(c *engine.Comm, members ...int) {
	t.Helper()
	equal(t, "Size", c.Size(), len(members))
	equal(t, "this rank in the world", t.members[members[c.Rank()]], t.side.me)
	for i, member := range members {
		equal(t, "WorldRank", c.WorldRank(i), t.members[member])
	}
	next, previous := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
	sent := isend(c, next, 0, medium)
	t.recvAs(c, engine.AnySource, engine.AnyTag, message{previous, 0, medium})
	t.wait(sent)
	equal(t, "Transport", c.Transport(previous), t.transportTo(members[previous]))
	t.sumRanks(c, 1)
}

func (t *rank) split(c *engine.Comm, color, key int) *engine.Comm {
	t.Helper()
	part, err := c.Split(t.ctx, color, key)
	t.ok(err)
	return part
}

func dupKeepsRanks(t *rank, c *engine.Comm) {
	t.hasMembers(c, 0, 1, 2)
	t.hasMembers(t.dup(t.dup(c)), 0, 1, 2)
}

func splitOrders(t *rank, c *engine.Comm) {
	// The colors differ only in their high bits, and the keys overflow a subtraction.
	colors := []int{1 << 40, 0, 1 << 40, 0, 1 << 40}
	keys := []int{math.MaxInt, 7, math.MinInt, 7, math.MaxInt}
	part := t.split(c, colors[c.Rank()], keys[c.Rank()])
	if c.Rank()%2 == 1 {
		t.hasMembers(part, 1, 3)
		return
	}
	t.hasMembers(part, 2, 0, 4)
	t.hasMembers(t.split(part, 0, -part.Rank()), 4, 0, 2)
}

func splitLeavesOut(t *rank, c *engine.Comm) {
	equal(t, "Split that leaves out all", t.split(c, -1-c.Rank(), 0), nil)
	part := t.split(c, c.Rank()-1, 0)
	if c.Rank() == 0 {
		equal(t, "Split with color -1", part, nil)
	} else {
		t.hasMembers(part, c.Rank())
	}
}

func unevenHistories(t *rank, c *engine.Comm) {
	half := t.split(c, c.Rank()/2, 0)
	comms := []*engine.Comm{c, half}
	for range 3 * (c.Rank() / 2) {
		comms = append(comms, t.dup(half))
	}
	comms = append(comms, t.dup(c), t.dup(half))
	// All have the same neighbour, so only the communicator tells these apart.
	sends := generate(len(comms), func(i int) engine.Request { return isend(comms[i], comms[i].Rank()^1, 0, medium+i) })
	for i := len(comms) - 1; i >= 0; i-- {
		t.recvAs(comms[i], engine.AnySource, engine.AnyTag, message{comms[i].Rank() ^ 1, 0, medium + i})
	}
	t.wait(sends...)
	t.meet()
	t.hasMembers(comms[len(comms)-2], 0, 1, 2, 3)
}

// closedLeavesNothing also overspends the sender's budget, unless what nobody will
// receive is given back.
func closedLeavesNothing(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	for round := range scaled(20) {
		dup := t.dup(c)
		sent := isend(dup, peer, 0, large+round)
		t.recvAs(dup, engine.AnySource, engine.AnyTag, message{peer, 0, large + round})
		t.wait(sent)
		post(dup, peer, 0, large)
		for range budget / 2 {
			t.send(dup, peer, 1, buffered)
		}
		t.meet()
		t.ok(dup.Close(t.ctx))
	}
}
