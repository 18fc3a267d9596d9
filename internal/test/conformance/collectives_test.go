package conformance

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestCollectives(t *testing.T) { check(t, slices.Concat(collectiveCases, gatherCases)) }

var collectiveCases = []testCase{
	{name: "Barrier waits for the last rank", ranks: 3, traits: smallOnly, run: barrierWaits},
	{name: "Bcast from every root", ranks: 3, run: bcastFromEveryRoot},
	{name: "every number of ranks", ranks: 7, traits: smallOnly, run: everyNumberOfRanks},
	{name: "Allreduce of big buffers", ranks: 3, run: allreduceBig},
	{name: "Iallreduce of many buffers at once", ranks: 3, run: manyIallreduces},
	{name: "Sum, Prod, Min and Max", ranks: 3, traits: smallOnly, run: builtInOps},
	{name: "the same bits on every rank and in every run", ranks: 5, traits: smallOnly, run: sameBits},
	{name: "a user's op sees whole buffers", ranks: 3, run: userOpSeesAll},
	{name: "wildcards see no collective's message", ranks: 3, run: collectivesAreHidden},
}

// sumRanks checks an Allreduce of n elements.
func (t *rank) sumRanks(c *engine.Comm, n int) {
	t.Helper()
	buf := generate(n, func(i int) int64 { return int64(i + 1<<c.Rank()) })
	t.ok(engine.Allreduce(t.ctx, c, buf, engine.Sum))
	size := c.Size()
	for i, got := range buf {
		if want := int64(i*size + 1<<size - 1); got != want {
			t.Fatalf("Allreduce of %d elements on %d ranks: element %d is %d, want %d", n, size, i, got, want)
		}
	}
}

func manyIallreduces(t *rank, c *engine.Comm) {
	var bufs [][]int64
	var requests []engine.Request
	for _, n := range []int{1, 200_003, 0, 5000, 40_000, 2} {
		buf := generate(n, func(i int) int64 { return int64(i + c.Rank()) })
		bufs, requests = append(bufs, buf), append(requests, engine.Iallreduce(c, buf, engine.Sum))
	}
	t.sumRanks(c, 5000)
	t.ok(engine.WaitAll(t.ctx, requests...))
	for _, buf := range bufs {
		if !slices.Equal(buf, generate(len(buf), func(i int) int64 { return int64(3*i + 3) })) {
			t.Errorf("the sum of %d elements is wrong", len(buf))
		}
	}
}

func (t *rank) bcast(c *engine.Comm, root, size int) {
	t.Helper()
	m, g := message{root, 0, size}, newGuarded(size)
	if c.Rank() == root {
		m.fill(g.buf)
	}
	t.ok(engine.Bcast(t.ctx, c, root, g.buf))
	t.ok(g.holds(m))
}

func barrierWaits(t *rank, c *engine.Comm) {
	for last := range c.Size() {
		if c.Rank() != last {
			t.ok(c.Barrier(t.ctx))
			t.send(c, last, last, 0)
			continue
		}
		pause()
		if _, found, err := engine.Iprobe[byte](c, engine.AnySource, last); found || err != nil {
			t.Fatalf("a rank left the barrier before this one came (%v)", err)
		}
		t.ok(c.Barrier(t.ctx))
		for range c.Size() - 1 {
			t.ok(errOf(engine.Recv[byte](t.ctx, c, engine.AnySource, last, nil)))
		}
	}
}

func bcastFromEveryRoot(t *rank, c *engine.Comm) {
	for root := range c.Size() {
		for _, size := range []int{0, small, medium, large} {
			t.bcast(c, root, size)
		}
	}
	t.bcast(c, 1, big)
}

func everyNumberOfRanks(t *rank, c *engine.Comm) {
	for size := 1; size <= c.Size(); size++ {
		part := t.split(c, min(size-1-c.Rank(), 0), 0)
		if part == nil {
			continue
		}
		t.ok(part.Barrier(t.ctx))
		t.bcast(part, size/2, small)
		t.bcast(part, size-1, medium)
		for _, n := range []int{0, 1, size + 1, large / 8} {
			t.sumRanks(part, n)
		}
	}
}

func allreduceBig(t *rank, c *engine.Comm) { t.sumRanks(c, scaled(big/8)) }

func builtInOps(t *rank, c *engine.Comm) {
	reduces(t, c, engine.Sum, [][]uint8{{200, 1}, {100, 2}, {1, 3}}, 45, 6)
	reduces(t, c, engine.Sum, [][]complex64{{1i}, {2}, {3 + 1i}}, 5+2i)
	reduces(t, c, engine.Prod, [][]int{{2, 0}, {-3, 5}, {7, 5}}, -42, 0)
	reduces(t, c, engine.Prod, [][]complex128{{1i}, {1i}, {2}}, -2)
	reduces(t, c, engine.Min, [][]celsius{{1, -2, 3}, {0.5, 4, 3}, {2, 0, -9}}, 0.5, -2, -9)
	reduces(t, c, engine.Min, [][]uint64{{math.MaxUint64}, {1 << 63}, {1<<63 + 1}}, 1<<63)
	reduces(t, c, engine.Max, [][]int16{{-5, 1, 9}, {-3, 2, 0}, {-4, 3, 0}}, -3, 3, 9)
	or := func(acc, in []bool) {
		for i := range acc {
			acc[i] = acc[i] || in[i]
		}
	}
	reduces(t, c, or, [][]bool{{false, false}, {false, true}, {false, false}}, false, true)
}

func reduces[T engine.Element](t *rank, c *engine.Comm, op func(acc, in []T), byRank [][]T, want ...T) {
	t.Helper()
	buf := byRank[c.Rank()]
	t.ok(engine.Allreduce(t.ctx, c, buf, op))
	if !slices.Equal(buf, want) {
		t.Fatalf("Allreduce of %T gave %v, want %v", buf, buf, want)
	}
}

// sameBits uses values for which the order of operands shows in the result.
func sameBits(t *rank, c *engine.Comm) {
	random := rand.New(rand.NewPCG(*seed, uint64(c.Rank())))
	for _, n := range []int{50, large / 8} {
		input := generate(n, func(int) float64 { return math.Ldexp(random.NormFloat64(), random.IntN(40)) })
		input[0] = math.Float64frombits(0x7ff8<<48 + uint64(c.Rank())) // a NaN of this rank's own
		input[1] = math.Copysign(0, float64(c.Rank()%2*2-1))
		for _, op := range []func(acc, in []float64){engine.Sum[float64], engine.Max[float64]} {
			var reference []byte
			for _, late := range []int{0, c.Size() - 1} {
				buf := slices.Clone(input)
				if c.Rank() == late {
					pause()
				}
				t.ok(engine.Allreduce(t.ctx, c, buf, op))
				if reference == nil {
					reference = slices.Clone(engine.Bytes(buf))
					t.ok(engine.Bcast(t.ctx, c, 0, reference))
				}
				equal(t, "the bits are those of rank 0's first run", bytes.Equal(engine.Bytes(buf), reference), true)
			}
		}
	}
}

// userOpSeesAll keeps the buffer whose first element is greatest, which no
// elementwise algorithm could.
func userOpSeesAll(t *rank, c *engine.Comm) {
	const winner = 1
	for _, size := range []int{small, 4 * large} {
		buf := message{c.Rank(), 0, size}.bytes()
		buf[0] = []byte{3, 9, 5}[c.Rank()]
		t.ok(engine.Allreduce(t.ctx, c, buf, func(acc, in []byte) {
			if len(acc) != size || len(in) != size {
				t.Errorf("the op got %d and %d of %d elements", len(acc), len(in), size)
			} else if in[0] > acc[0] {
				copy(acc, in)
			}
		}))
		equal(t, "the greatest first element", buf[0], 9)
		equal(t, "the rest is the winner's", bytes.Equal(buf[1:], message{winner, 0, size}.bytes()[1:]), true)
	}
}

func collectivesAreHidden(t *rank, c *engine.Comm) {
	next, previous := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
	wildcard := post(c, engine.AnySource, engine.AnyTag, large)
	collectives := func() {
		t.ok(c.Barrier(t.ctx))
		t.bcast(c, 1, large)
		t.sumRanks(c, large/8)
		t.dup(c)
	}
	collectives()
	t.pending("a wildcard receive", wildcard.Request)
	t.meet()
	// Nor may collectives take these.
	sends := generate(4, func(tag int) engine.Request { return isend(c, next, tag, large) })
	collectives()
	t.finish(wildcard, message{previous, 0, large})
	for tag := 1; tag < len(sends); tag++ {
		t.recv(c, previous, tag, large)
	}
	t.wait(sends...)
}
