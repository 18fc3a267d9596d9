package bench

import (
	"math"
	"slices"
	"testing"
)

func TestTailKeepsRareStalls(t *testing.T) {
	h := newHistogram()
	size := h.ByteSize()
	for nanoseconds, count := range map[int64]int64{1000: 98_900, 3000: 950, 50_000: 149, 7_000_000: 1} {
		if err := h.RecordValues(nanoseconds, count); err != nil {
			t.Fatal(err)
		}
	}
	tail := describeTail(8, h)
	for want, got := range map[float64]float64{1: tail.Time.Median, 3: tail.Time.P99, 50: tail.P999, 7000: tail.Max} {
		if math.Abs(got/want-1) > 0.001 {
			t.Errorf("got %g, want %g", got, want)
		}
	}
	filled := slices.DeleteFunc(slices.Clone(tail.Histogram), func(b Bin) bool { return b.Count == 0 })
	if !slices.Equal(filled, []Bin{{1.024, 98_900}, {4.096, 950}, {65.536, 149}, {8388.608, 1}}) || len(tail.Histogram) != 14 || h.ByteSize() != size || size > 300<<10 {
		t.Errorf("got %v, in %d bytes", tail.Histogram, h.ByteSize())
	}
}

func TestPairingsDifferAndRepeat(t *testing.T) {
	pairs := map[[2]int]bool{}
	for n := range 200 {
		order := pairing(7, 1, n)
		if len(slices.Compact(slices.Sorted(slices.Values(order)))) != 6 || !slices.Equal(order, pairing(7, 1, n)) {
			t.Fatalf("pairing %d is %v", n, order)
		}
		for i := range 3 {
			pairs[[2]int{min(order[i], order[i+3]), max(order[i], order[i+3])}] = true
		}
	}
	if len(pairs) != 7*6/2 || slices.Equal(pairing(7, 1, 0), pairing(7, 2, 0)) {
		t.Errorf("%d pairs have met", len(pairs))
	}
}

func TestDriftIgnoresOneBadInterval(t *testing.T) {
	for want, bandwidths := range map[float64][]float64{
		0:   {100, 5, 100, 100, 100, 100, 100, 100, 100, 100, 100, 5},
		-25: {100, 100, 100, 95, 90, 90, 85, 80, 80, 75, 75, 75},
	} {
		var d Drift
		for _, bandwidth := range bandwidths {
			d.Intervals = append(d.Intervals, Interval{Bandwidth: bandwidth})
		}
		if got := d.change(func(i Interval) float64 { return i.Bandwidth }); got != want {
			t.Errorf("got %g%%, want %g%%", got, want)
		}
	}
}
