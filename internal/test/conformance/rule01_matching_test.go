package conformance

import (
	"math"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestRule01MatchingIsMPIs(t *testing.T) { check(t, matchingCases) }

var matchingCases = []testCase{
	{name: "the earliest posted receive matches", run: earliestReceiveMatches},
	{name: "the tag selects", run: tagSelects},
	{name: "the source selects", ranks: 3, run: sourceSelects},
	{name: "the communicator selects", run: communicatorSelects},
	{name: "one sender's messages keep their order", run: sendersOrderHolds},
	{name: "tiny and huge messages alternate on a tag", run: tinyAndHugeAlternate},
	{name: "a small message uses up a receive posted for a large one", run: smallTakesLargeReceive},
	{name: "tags reach 2^31-1", run: tagsSpanTheirRange},
	{name: "a rank sends to itself", ranks: 1, run: sendToSelf},
	{name: "empty messages are messages", traits: smallOnly, run: emptyMessages},
	{name: "NoRank succeeds at once", ranks: 1, traits: smallOnly, run: noRankSucceeds},
}

type pattern struct{ source, tag int }

func (p pattern) matches(m message) bool {
	return (p.source == engine.AnySource || p.source == m.source) && (p.tag == engine.AnyTag || p.tag == m.tag)
}

// patternsFor lists the four ways to ask for a message from rank 0.
func patternsFor(tag int) []pattern {
	return []pattern{{0, tag}, {engine.AnySource, tag}, {0, engine.AnyTag}, {engine.AnySource, engine.AnyTag}}
}

func earliestReceiveMatches(t *rank, c *engine.Comm) {
	const tag = 3
	patterns := patternsFor(tag)
	for _, size := range bothKinds {
		for _, first := range patterns {
			order := slices.Concat([]pattern{first}, patterns, patterns[:1])
			if c.Rank() == 0 {
				t.hear(1)
				for i := range order {
					t.send(c, 1, tag, size+i)
				}
				continue
			}
			var receives []posted
			for _, p := range order {
				receives = append(receives, post(c, p.source, p.tag, size+len(order)))
			}
			t.signal(0)
			for i, p := range slices.Backward(receives) {
				t.finish(p, message{0, tag, size + i})
			}
		}
	}
}

func tagSelects(t *rank, c *engine.Comm) {
	sizes := everySize()
	var sends []engine.Request
	for tag, size := range sizes {
		sends = append(sends, isend(c, 1-c.Rank(), tag, size))
	}
	for tag, size := range slices.Backward(sizes) {
		t.recv(c, 1-c.Rank(), tag, size)
	}
	t.wait(sends...)
}

func sourceSelects(t *rank, c *engine.Comm) {
	for _, size := range bothKinds {
		if c.Rank() != 0 {
			t.hear(0)
			t.send(c, 0, 0, size)
			continue
		}
		fromTwo := post(c, 2, engine.AnyTag, size)
		t.signal(1)
		t.probe(c, message{1, 0, size})
		t.pending("a receive from another rank", fromTwo.Request)
		t.signal(2)
		t.finish(fromTwo, message{2, 0, size})
		t.recvAs(c, engine.AnySource, 0, message{1, 0, size})
	}
}

func communicatorSelects(t *rank, c *engine.Comm) {
	dup := t.dup(c)
	for _, size := range bothKinds {
		for _, p := range patternsFor(0) {
			if c.Rank() == 0 {
				t.hear(1)
				t.wait(isend(dup, 1, 0, size), isend(c, 1, 0, size+1))
				continue
			}
			onParent := post(c, p.source, p.tag, size+1)
			t.signal(0)
			t.finish(onParent, message{0, 0, size + 1})
			t.recv(dup, 0, 0, size)
		}
	}
}

func sendersOrderHolds(t *rank, c *engine.Comm) {
	sizes := []int{large, 0, medium, small, large + 1, large + 2, buffered, 1, 64 << 10, 2}
	for first := range 2 {
		for _, p := range patternsFor(5) {
			var sends []engine.Request
			var receives []posted
			t.inTurn(c, first, func() {
				for i, size := range sizes {
					switch {
					case c.Rank() == 1:
						receives = append(receives, post(c, p.source, p.tag, large+2))
					case i%3 == 2:
						sends = append(sends, issend(c, 1, 5, size))
					default:
						sends = append(sends, isend(c, 1, 5, size))
					}
				}
			})
			t.wait(sends...)
			for i, r := range receives {
				t.finish(r, message{0, 5, sizes[i]})
			}
		}
	}
}

// tinyAndHugeAlternate varies who is early and who blocks, so that auto switches protocols.
func tinyAndHugeAlternate(t *rank, c *engine.Comm) {
	huge := 8 << 20
	if brief() || raceEnabled {
		huge = 512 << 10
	}
	out, in := make([]byte, huge), newGuarded(huge)
	for round := range 4 {
		pair := []message{{0, 0, huge - round}, {0, 0, 8 + round}}
		if c.Rank() == round/2 {
			pause()
		}
		if c.Rank() == 0 {
			first := engine.Isend(c, 1, 0, pair[0].fill(out[:pair[0].size]))
			if round%2 == 0 {
				t.wait(first)
				first = engine.Request{}
			}
			t.send(c, 1, 0, pair[1].size)
			t.wait(first)
			continue
		}
		p := patternsFor(0)[round]
		for _, want := range pair {
			blank(in.buf)
			status, err := engine.Recv(t.ctx, c, p.source, p.tag, in.buf)
			t.received(in, status, err, want)
		}
	}
}

// smallTakesLargeReceive tempts a sender to write into a buffer that was offered
// to it, but that a small message in flight has taken.
func smallTakesLargeReceive(t *rank, c *engine.Comm) {
	for round := range scaled(30) {
		t.meet()
		if c.Rank() == 0 {
			t.send(c, 1, 0, round)
			t.send(c, 1, 0, large)
			continue
		}
		first := post(c, 0, 0, large)
		t.finish(first, message{0, 0, round})
		t.recv(c, 0, 0, large)
		t.ok(first.holds(message{0, 0, round}))
	}
}

func tagsSpanTheirRange(t *rank, c *engine.Comm) {
	tags := []int{0, 1 << 8, 1 << 15, 1 << 16, 1 << 24, 1 << 30, math.MaxInt32 - 1, math.MaxInt32}
	peer := 1 - c.Rank()
	for _, size := range []int{small, medium} {
		var receives []posted
		for _, tag := range tags {
			receives = append(receives, post(c, peer, tag, size))
		}
		for _, tag := range slices.Backward(tags) {
			t.send(c, peer, tag, size)
		}
		for i, p := range receives {
			t.finish(p, message{peer, tags[i], size})
		}
	}
	sent := isend(c, peer, math.MaxInt32, large)
	t.recvAs(c, peer, engine.AnyTag, message{peer, math.MaxInt32, large})
	t.wait(sent)
}

func sendToSelf(t *rank, c *engine.Comm) {
	for _, size := range everySize() {
		m := message{0, 4, size}
		for _, p := range patternsFor(m.tag) {
			sent := isend(c, 0, m.tag, size)
			t.probe(c, m)
			t.recvAs(c, p.source, p.tag, m)
			t.wait(sent)

			early := post(c, p.source, p.tag, size)
			t.ssend(c, 0, m.tag, size)
			t.finish(early, m)
		}
		in := newGuarded(size)
		status, err := engine.Sendrecv(t.ctx, c, 0, m.tag, m.bytes(), 0, m.tag, in.buf)
		t.received(in, status, err, m)
	}
}

func emptyMessages(t *rank, c *engine.Comm) {
	if c.Rank() == 0 {
		t.ok(engine.Send[byte](t.ctx, c, 1, 1, nil))
		t.ok(engine.Send(t.ctx, c, 1, 2, []float64{}))
		t.ok(engine.Ssend[byte](t.ctx, c, 1, 3, nil))
		t.signal(1)
		return
	}
	t.probe(c, message{0, 1, 0})
	status, err := engine.Recv[complex128](t.ctx, c, 0, engine.AnyTag, nil)
	t.ok(err)
	equal(t, "status", status, engine.Status{Source: 0, Tag: 1})
	t.finish(post(c, 0, engine.AnyTag, large), message{0, 2, 0})
	t.recvAs(c, engine.AnySource, engine.AnyTag, message{0, 3, 0})
	t.hear(0)
	t.nothingWaits(c)
}

func noRankSucceeds(t *rank, c *engine.Comm) {
	out, in := make([]byte, large), newGuarded(small)
	empty := func(status engine.Status, err error) {
		t.Helper()
		t.ok(err)
		equal(t, "Count", status.Count, 0)
		equal(t, "the buffer is untouched", isBlank(in.whole), true)
	}
	t.ok(engine.Send(t.ctx, c, engine.NoRank, 0, out))
	t.ok(engine.Ssend(t.ctx, c, engine.NoRank, 0, out))
	empty(engine.Recv(t.ctx, c, engine.NoRank, engine.AnyTag, in.buf))
	empty(engine.Sendrecv(t.ctx, c, engine.NoRank, 0, out, engine.NoRank, 0, in.buf))
	grown, status, err := engine.RecvGrow(t.ctx, c, engine.NoRank, 0, in.buf, large)
	empty(status, err)
	equal(t, "RecvGrow's length", len(grown), 0)
	for _, r := range []engine.Request{
		engine.Isend(c, engine.NoRank, 0, out), engine.Issend(c, engine.NoRank, 0, out), engine.Irecv(c, engine.NoRank, 0, in.buf),
	} {
		status, done, err := r.Test()
		equal(t, "done at once", done, true)
		empty(status, err)
	}
	t.nothingWaits(c)
}
