package conformance

import (
	"slices"

	"github.com/tryst/tryst/engine"
)

var gatherCases = []testCase{
	{name: "Reduce changes only the root's buffer", ranks: 3, run: reduceToEveryRoot},
	{name: "parts of different lengths", ranks: 3, run: unevenParts},
	{name: "the result uses in if that has room", ranks: 3, traits: smallOnly, run: resultUsesRoom},
	{name: "in may overlap out", ranks: 3, run: gatherInPlace},
	{name: "wrong parts and counts", ranks: 1, traits: smallOnly, run: wrongParts},
}

func reduceToEveryRoot(t *rank, c *engine.Comm) {
	for root := range c.Size() {
		for _, n := range []int{0, 3, large / 8} {
			buf := generate(n, func(i int) int64 { return int64(i + 1<<c.Rank()) })
			want := slices.Clone(buf)
			if c.Rank() == root {
				want = generate(n, func(i int) int64 { return int64(3*i + 7) })
			}
			t.ok(engine.Reduce(t.ctx, c, root, buf, engine.Sum))
			equal(t, "the buffer is right", slices.Equal(buf, want), true)
		}
	}
}

// joins asserts that a call has joined the parts of all ranks.
func joins[T engine.Element](t *rank, what string, parts [][]T, counts []int) func([]T, error) {
	return func(got []T, err error) {
		t.Helper()
		t.ok(err)
		equal(t, what+" joins the parts in order", slices.Equal(got, slices.Concat(parts...)), true)
		for rank, count := range counts {
			equal(t, what+"'s count", count, len(parts[rank]))
		}
		clear(counts)
	}
}

func unevenParts(t *rank, c *engine.Comm) {
	lengths, me, counts := []int{0, 5, large / 4, medium / 4}, c.Rank(), make([]int, c.Size())
	for turn := range lengths {
		part := func(src, dst int) []uint32 {
			return generate(lengths[(turn+src+2*dst)%len(lengths)], func(i int) uint32 { return uint32(i<<8 | src<<4 | dst) })
		}
		from := func(src int) [][]uint32 { return generate(c.Size(), func(dst int) []uint32 { return part(src, dst) }) }
		to := func(dst int) [][]uint32 { return generate(c.Size(), func(src int) []uint32 { return part(src, dst) }) }

		joins(t, "Alltoall", to(me), counts)(engine.Alltoall(t.ctx, c, from(me), nil, counts))
		joins(t, "Allgather", to(0), counts)(engine.Allgather(t.ctx, c, part(me, 0), nil, counts))
		if root := turn % c.Size(); me == root {
			joins(t, "Gather", to(root), counts)(engine.Gather(t.ctx, c, root, part(me, root), nil, counts))
			joins(t, "Scatter", to(me)[root:][:1], nil)(engine.Scatter(t.ctx, c, root, from(me), nil))
		} else {
			joins[uint32](t, "Gather", nil, nil)(engine.Gather(t.ctx, c, root, part(me, root), nil, nil))
			joins(t, "Scatter", to(me)[root:][:1], nil)(engine.Scatter[uint32](t.ctx, c, root, nil, nil))
		}
	}
}

func resultUsesRoom(t *rank, c *engine.Comm) {
	room := []int{-1, -1, -1, -1}
	got, err := engine.Allgather(t.ctx, c, []int{c.Rank()}, room[:0:2], nil)
	t.ok(err)
	equal(t, "the result", [3]int(got), [3]int{0, 1, 2})
	equal(t, "too little room", [4]int(room), [4]int{-1, -1, -1, -1})
	got, err = engine.Allgather(t.ctx, c, []int{c.Rank()}, room[:0], nil)
	t.ok(err)
	equal(t, "the result's length", len(got), 3)
	equal(t, "enough room", [4]int(room), [4]int{0, 1, 2, -1})
}

func gatherInPlace(t *rank, c *engine.Comm) {
	me := c.Rank()
	for _, size := range []int{small, large} {
		parts := generate(c.Size(), func(src int) []byte { return message{src, me, size}.bytes() })
		buf := make([]byte, c.Size()*size)
		out := generate(c.Size(), func(dst int) []byte { return message{me, dst, size}.fill(buf[dst*size:][:size]) })
		joins(t, "Alltoall", parts, nil)(engine.Alltoall(t.ctx, c, out, buf, nil))

		parts = generate(c.Size(), func(src int) []byte { return message{src, 0, size}.bytes() })
		joins(t, "Allgather", parts, nil)(engine.Allgather(t.ctx, c, message{me, 0, size}.fill(buf[:size]), buf, nil))
	}
}

func wrongParts(t *rank, c *engine.Comm) {
	t.invalid("a wrong argument", []call{
		{"Gather", func() error { return errOf(engine.Gather(t.ctx, t.dup(c), 1, []int{1}, nil, nil)) }},
		{"Gather", func() error { return errOf(engine.Gather(t.ctx, t.dup(c), 0, []int{1}, nil, []int{})) }},
		{"Allgather", func() error { return errOf(engine.Allgather(t.ctx, t.dup(c), []int{1}, nil, []int{})) }},
		{"Scatter", func() error { return errOf(engine.Scatter(t.ctx, t.dup(c), 0, [][]int{{1}, {2}}, nil)) }},
		{"Alltoall", func() error { return errOf(engine.Alltoall[int](t.ctx, t.dup(c), nil, nil, nil)) }},
		{"Reduce", func() error { return engine.Reduce(t.ctx, t.dup(c), 0, []int{1}, nil) }},
	})
}
