package main

import (
	"math"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

func TestNoParticleIsLost(t *testing.T) {
	const count, steps = 5000, 20
	want := 0.0
	for i := range count {
		p := initial(i, count)
		for range steps {
			p.move()
		}
		want += p.Position / count
	}
	for _, ranks := range []int{1, 2, 5} {
		enginetest.Run(t, ranks, func(t *testing.T, c *engine.Comm) {
			for _, join := range []bool{false, true} {
				got, err := simulate(t.Context(), c, count, steps, join)
				if err != nil || math.Abs(got-want) > 1e-9 {
					t.Errorf("%d ranks, join %t: got %v, %v; want %v", ranks, join, got, err, want)
				}
			}
		})
	}
}
