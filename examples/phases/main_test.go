package main

import (
	"fmt"
	"math"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// serial smooths each signal in one go: k passes are a binomial filter of k+1 taps.
func serial(ranks, signals, samples int) (energy [phases]float64) {
	for n := range phases * signals {
		k := 0
		for rank := range ranks {
			k += passes(rank, n/signals, n)
		}
		for i := range samples {
			sample, weight := 0.0, math.Ldexp(1, -k)
			for tap := range k + 1 {
				sample += weight * float64(int8(min(i+tap, samples-1)*(n+1)))
				weight *= float64(k-tap) / float64(tap+1)
			}
			energy[n/signals] += sample * sample
		}
	}
	return energy
}

func TestEnergy(t *testing.T) {
	const signals = burst + 1
	for ranks, samples := range map[int]int{1: 100, 2: 9000, 3: 1, 5: 100} {
		t.Run(fmt.Sprint(ranks, " ranks"), func(t *testing.T) {
			enginetest.Run(t, ranks, func(t *testing.T, c *engine.Comm) {
				got, err := pipeline(t.Context(), c, signals, samples)
				if err != nil {
					t.Fatal(err)
				}
				if c.Rank() < ranks-1 {
					return
				}
				for phase, want := range serial(ranks, signals, samples) {
					if !(math.Abs(got[phase]-want) <= 1e-9*want) {
						t.Errorf("phase %d: got %v, want %v", phase, got[phase], want)
					}
				}
			})
		})
	}
}
