package view

import (
	"strings"
	"testing"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/fabric"
	"github.com/tryst/tryst/bench/suite"
)

func regressed(name string) *suite.Comparison {
	return &suite.Comparison{Changes: []suite.Change{{Name: name, Baseline: 1, Limit: 2, Best: 4, Regressed: true}}}
}

func TestRegressionsHaveTheUnitOfTheTable(t *testing.T) {
	const size, inBandwidth = 64 << 10, "size 64KiB: 16384 MB/s at best, 0.25 times the baseline's 65536; the limit is 32768"
	var o suite.Options
	o.Sizes.Max = size
	for _, c := range []struct {
		report     *suite.Report
		name, want string
	}{
		{sampleReport(suite.Named("bw")), "size=65536", inBandwidth},
		{&suite.Report{Loads: []bench.Load{{Size: size}}}, "size=65536", inBandwidth},
		{&suite.Report{Options: o, Fabric: &fabric.Fabric{Network: fabric.Network{TypicalBandwidth: 1}}}, "kind=stream/size=65536", "stream, " + inBandwidth},
		{&suite.Report{Options: o, Drift: &bench.Drift{Intervals: []bench.Interval{{Bandwidth: 1}}}}, "kind=stream/size=65536", "stream, " + inBandwidth},
		{sampleReport(suite.Named("latency")), "size=65536", " us at best, 4.00 times"},
		{&suite.Report{}, "percentile=99/size=8", "P99, size 8B: "},
		{&suite.Report{}, "load=on/size=8", "loaded, size 8B: "},
		{&suite.Report{}, "size=0", "latency: "},
	} {
		c.report.Baseline = regressed(c.name)
		if got := baselineText(c.report); !strings.Contains(got, c.want) {
			t.Errorf("no %q in\n%s", c.want, got)
		}
	}
}

func TestFabricClaimsOnlyWhatItJudged(t *testing.T) {
	r := &suite.Report{Benchmark: "fabric", Options: suite.Named("fabric").Defaults, Fabric: madeUpFabric(2, func(*fabric.Link) {})}
	checkText(t, r, "\nOK: every payload was right, and every link is within --min-bandwidth and --max-latency\n")
	r.Fabric.OneHost = true
	checkText(t, r, "\nOK: every payload was right; speed was not judged")
	r.Baseline = regressed("kind=stream/size=8")
	checkText(t, r, "\n# Every payload was right; speed was judged only against the baseline\n", "# REGRESSED stream")
	r.Baseline, r.Options.Limits.MaxLatency = nil, fabric.Limit{Value: 5}
	checkText(t, r, "within --max-latency; the links' bandwidth was not judged")
}
