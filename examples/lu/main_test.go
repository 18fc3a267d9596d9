package main

import (
	"math"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// The pivots are the differences of successive squares, which are the odd numbers.
func TestDeterminant(t *testing.T) {
	const n = 23
	want := 0.0
	for k := range n {
		want += math.Log(float64(2*k + 1))
	}
	for _, ranks := range []int{1, 2, 5} {
		enginetest.Run(t, ranks, func(t *testing.T, c *engine.Comm) {
			for _, cyclic := range []bool{false, true} {
				got, err := logDeterminant(t.Context(), c, n, cyclic)
				if err != nil || !(math.Abs(got-want) <= 1e-9) {
					t.Errorf("%d ranks, cyclic %t: got %v, %v; want %v", ranks, cyclic, got, err, want)
				}
			}
		})
	}
}
