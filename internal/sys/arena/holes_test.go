package arena

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

// place returns the range of the file that a block takes up.
func place(t *testing.T, a *Arena, block []byte) Segment {
	where, offset, ok := a.Locate(block)
	if !ok {
		t.Fatal("a block lies in no segment")
	}
	return Segment{where.Start + offset, roundUp(len(block), alignment)}
}

// bestGap is the model of the arena. It knows only the blocks in use, which are in order, and returns
// the start of the first of the smallest gaps between them that hold size bytes, or -1.
func bestGap(a *Arena, used []Segment, size int) int {
	best := Segment{Start: -1}
	consider := func(from, to int) {
		if to-from >= size && (best.Start < 0 || to-from < best.Size) {
			best = Segment{from, to - from}
		}
	}
	for _, s := range a.segments {
		from, end := s.Start, s.Start+s.Size
		for ; len(used) > 0 && used[0].Start < end; used = used[1:] {
			consider(from, used[0].Start)
			from = used[0].Start + used[0].Size
		}
		consider(from, end)
	}
	return best.Start
}

func TestEachBlockTakesTheBestGap(t *testing.T) {
	for seed := range uint64(8) {
		a, random := open(t), rand.New(rand.NewPCG(seed, 2))
		var blocks [][]byte
		var used []Segment
		for step := range 3000 {
			if len(blocks) > random.IntN(400) {
				i := random.IntN(len(blocks))
				if !a.Free(blocks[i]) {
					t.Fatalf("seed %d, step %d: Free refused a block", seed, step)
				}
				blocks, used = slices.Delete(blocks, i, i+1), slices.Delete(used, i, i+1)
				continue
			}
			size := 1 + random.IntN(1<<random.IntN(13+2*int(seed))) // the later seeds need several segments
			want := bestGap(a, used, size)
			if want < 0 {
				want = a.size
			}
			block, err := a.Alloc(size)
			if err != nil {
				t.Fatal(err)
			}
			got := place(t, a, block)
			if got.Start != want || len(block) != size || cap(block) != size {
				t.Fatalf("seed %d, step %d: asked for %d bytes, and got %d at %d; want them at %d", seed, step, size, cap(block), got.Start, want)
			}
			i, _ := slices.BinarySearchFunc(used, got, func(a, b Segment) int { return cmp.Compare(a.Start, b.Start) })
			blocks, used = slices.Insert(blocks, i, block), slices.Insert(used, i, got)
		}
	}
}

func TestTenTimesTheBlocksTakeAboutTenTimesTheSteps(t *testing.T) {
	// Each pattern takes n blocks, frees every other one in some order, and then takes blocks again.
	for name, pattern := range map[string]struct {
		first, second func(i, n int) int
		reorder       func(odd [][]byte)
	}{
		"no hole fits":    {func(_, _ int) int { return 64 }, func(_, _ int) int { return 128 }, func([][]byte) {}},
		"freed backwards": {func(_, _ int) int { return 64 }, func(_, _ int) int { return 64 }, slices.Reverse[[][]byte]},
		"growing sizes":   {func(i, n int) int { return 1 + 1000*i/n }, func(i, n int) int { return 1000 - 1000*i/n }, func([][]byte) {}},
		"scattered": {func(i, _ int) int { return 1 + i*7919%700 }, func(i, _ int) int { return 1 + i*104729%900 }, func(odd [][]byte) {
			rand.New(rand.NewPCG(1, 3)).Shuffle(len(odd), func(i, j int) { odd[i], odd[j] = odd[j], odd[i] })
		}},
	} {
		steps := func(n int) int {
			a := open(t)
			must := func(block []byte, err error) []byte {
				if err != nil {
					t.Fatal(err)
				}
				return block
			}
			var halves [2][][]byte
			for i := range n {
				halves[i%2] = append(halves[i%2], must(a.Alloc(pattern.first(i, n))))
			}
			pattern.reorder(halves[1])
			for _, block := range halves[1] {
				a.Free(block)
			}
			for i := range n / 2 {
				halves[0] = append(halves[0], must(a.Alloc(pattern.second(i, n))))
				must(a.Stage(pattern.second(i, n)))
			}
			for _, block := range halves[0] {
				a.Free(block)
			}
			return a.holes.steps
		}
		// The tree's depth adds a half at most.
		if few, many := steps(2000), steps(20_000); few < 2000 || many > 15*few {
			t.Errorf("%s: 2,000 blocks take %d steps, and 20,000 take %d", name, few, many)
		}
	}
}
