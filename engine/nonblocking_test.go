package engine_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// ramp returns n elements, of which element i is scale*(i+1).
func ramp(n, scale int) []int64 {
	buf := make([]int64, n)
	for i := range buf {
		buf[i] = int64(scale * (i + 1))
	}
	return buf
}

// triangle is the sum of the ramps' scales on the first n ranks, if rank r has r+1.
func triangle(n int) int { return n * (n + 1) / 2 }

func onOddAndEven(t *testing.T, f func(t *testing.T, c *engine.Comm)) {
	for _, ranks := range []int{1, 2, 3, 4, 7} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) { enginetest.Run(t, ranks, f) })
	}
}

func TestManyCollectivesPendBesideBlockingOnes(t *testing.T) {
	onOddAndEven(t, func(t *testing.T, c *engine.Comm) {
		var requests []engine.Request
		var got, want [][]int64
		for i := range 30 {
			n, root := []int{1, 0, 5000, 3, 700}[i%5], i%c.Size()
			if i == 7 {
				n = 150_001
			}
			sum, copied := ramp(n, c.Rank()+1), ramp(n, c.Rank()+1)
			requests = append(requests, engine.Iallreduce(c, sum, engine.Sum), c.Ibarrier(), engine.Ibcast(c, root, copied))
			got, want = append(got, sum, copied), append(want, ramp(n, triangle(c.Size())), ramp(n, root+1))
			if i%13 == 1 {
				sum := ramp(n+1, c.Rank()+1)
				if err := engine.Allreduce(t.Context(), c, sum, engine.Sum); err != nil {
					t.Error(err)
				}
				got, want = append(got, sum), append(want, ramp(n+1, triangle(c.Size())))
			}
		}
		if err := engine.WaitAll(t.Context(), requests...); err != nil {
			t.Fatal(err)
		}
		for i := range got {
			if !slices.Equal(got[i], want[i]) {
				t.Errorf("result %d is wrong", i)
			}
		}
	})
}
