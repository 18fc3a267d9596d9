package gain

import (
	"slices"
	"testing"
)

func TestPairedChange(t *testing.T) {
	drifting := []float64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}
	for want, ratios := range map[string][]float64{
		// With six pairs, the interval is the range.
		"20.0% less time (10.0% to 30.0%)":                       {0.7, 0.8, 0.8, 0.8, 0.8, 0.9},
		"2.0% more time (1.0% to 3.0%)":                          {1.01, 1.02, 1.02, 1.02, 1.02, 1.03},
		"no gain beyond noise: -20.0% in time (-30.0% to +1.0%)": {0.7, 0.8, 0.8, 0.8, 0.8, 1.01},
		"no gain beyond noise: +0.0% in time (+0.0% to +0.0%)":   {1, 1, 1, 1, 1, 1},
		// With ten, it runs from the 8th to the 48th of the 55 geometric means: here √(0.64 × 0.81) and √0.81.
		"19.0% less time (10.0% to 28.0%)": {0.64, 0.81, 0.81, 0.81, 0.81, 0.81, 0.81, 0.81, 0.81, 1},
	} {
		times := slices.Clone(ratios)
		for i := range times {
			times[i] *= drifting[i]
		}
		if got := pairedChange(times, drifting).describe("no gain"); got != want {
			t.Errorf("%v: got %q, want %q", ratios, got, want)
		}
	}
}

func TestTurnsAreBalanced(t *testing.T) {
	for variants := 2; variants <= 4; variants++ {
		places, follows := map[[2]int]int{}, map[[2]int]int{}
		for turn := range 2 * variants {
			order := turnOrder(turn, variants)
			for place, v := range order {
				if places[[2]int{place, v}]++; place > 0 {
					follows[[2]int{order[place-1], v}]++
				}
			}
		}
		if len(places) != variants*variants || len(follows) != variants*(variants-1) {
			t.Errorf("%d variants: places %v, successions %v", variants, places, follows)
		}
	}
}
