package bench

import (
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
)

// The bounds for 128 ranks, from the slope between two smaller jobs. Both are past the
// point at which every rank has lent all its lanes.
func TestChannelMemoryStaysWithinItsBounds(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts dozens of processes")
	}
	const few, many = 9, 25
	t.Setenv("TRYST_TRANSPORT", "shm")
	o := Options{Sizes: Sizes{4 << 10, 8 << 10}, Method: Method{Iterations: 10}}
	var scales []Scale
	runRanks(t, many, func(t *testing.T, c *engine.Comm) {
		for _, size := range []int{few, many} {
			s, err := (&Job{comm: c, options: o}).measureScale(t.Context(), size, true)
			if err != nil {
				t.Fatal(err)
			}
			if c.Rank() == 0 {
				scales = append(scales, s)
			}
		}
	})
	if t.Failed() {
		return
	}
	s := scales[1]
	mapped, heap := (s.Mapped.Mean-scales[0].Mapped.Mean)/(many-few), (s.Heap.Mean-scales[0].Heap.Mean)/(many-few)
	t.Logf("an added peer takes %.0f bytes of shared memory and %.0f of heap", mapped, heap)
	if s.Mapped.Max+(128-many)*mapped > 4<<20 || mapped > 2<<10 || heap <= 0 || s.Kernel.Mean <= 0 || s.Kernel.Max > s.Mapped.Max {
		t.Errorf("got %+v", scales)
	}
}

func TestSpreadKeepsThePair(t *testing.T) {
	for _, ranks := range []int{2, 3, 7, 12, 128} {
		for size := 2; size <= ranks; size *= 2 {
			members := spread(size, ranks)
			if members[0] != 0 || members[size/2] != ranks/2 || len(slices.Compact(slices.Clone(members))) != size || members[size-1] >= ranks {
				t.Errorf("%d of %d: %v", size, ranks, members)
			}
		}
	}
}
