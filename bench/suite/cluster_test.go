package suite_test

import (
	"testing"
	"time"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
	"github.com/tryst/tryst/engine"
)

func TestTailCountsEveryRoundTripOfEveryPair(t *testing.T) {
	b := suite.Named("tail")
	r := run(t, b, tiny(b, bench.Sizes{Min: 8, Max: 16}), 4)
	for _, tail := range r.Tails {
		var count int64
		for _, bin := range tail.Histogram {
			count += bin.Count
		}
		if s := tail.Time; s.Samples != 2*3 || count != 2*3 || s.Median <= 0 || s.Median > s.P99 || s.P99 > tail.P999 || tail.P999 > tail.Max {
			t.Errorf("got %+v", tail)
		}
	}
	checkText(t, r, "P99.9(us)", "# Round trips of 16B", " us ")
	checkPlot(t, r, "16B")
}

func TestIncastAndBisectionHaveEveryFlow(t *testing.T) {
	for name, flows := range map[string]uint64{"incast": 4, "bisection": 2 * 3} {
		b := suite.Named(name)
		o := tiny(b, bench.Sizes{Min: 16 << 10, Max: 32 << 10})
		o.Pairings = min(o.Pairings, 3)
		r := run(t, b, o, 5, engine.WithTransport("tcp"))
		for _, l := range r.Loads {
			if l.Transports["tcp"] != flows || l.Slowest.Bandwidth <= 0 || l.Slowest.Bandwidth > l.Fastest.Bandwidth || l.Slowest.From == l.Slowest.To ||
				l.Worst <= 0 || l.Worst > l.Bandwidth*1.001 || l.Bandwidth > l.Best*1.001 || name == "incast" && l.Slowest.To != 0 {
				t.Errorf("%s: got %+v", name, l)
			}
		}
		checkText(t, r, "Slowest rank", "\n32768 ")
		checkPlot(t, r, "the slowest flow")
	}
}

func TestCongestionMeasuresOnePairBesideALoad(t *testing.T) {
	b := suite.Named("congestion")
	o := tiny(b, bench.Sizes{Min: 8, Max: 16})
	o.LoadSize = 32 << 10
	r := run(t, b, o, 6)
	for _, c := range r.Congestion {
		if c.Quiet.Time.Samples != 3 || c.Loaded.Time.Samples != 3 || c.Load <= 0 {
			t.Errorf("got %+v", c)
		}
	}
	checkText(t, r, "Rank 0 and rank 3", "the load multiplies", " quiet ", " loaded ")
	checkPlot(t, r, "under the load")
}

func TestDriftHasEveryInterval(t *testing.T) {
	b := suite.Named("drift")
	o := b.Defaults
	o.Sizes.Max, o.Window, o.Duration, o.Intervals, o.Validate = 16<<10, 2, 40*time.Millisecond, 4, true
	r := run(t, b, o, 4)
	last := -1.0
	for _, i := range r.Drift.Intervals {
		if i.Start <= last || i.Bandwidth <= 0 || i.Tail.Time.Samples == 0 || i.Tail.Histogram != nil {
			t.Errorf("got %+v", i)
		}
		last = i.Start
	}
	checkText(t, r, "Start(s)", "first quarter")
	checkPlot(t, r, "median round trip")
}
