package suite_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
	"github.com/tryst/tryst/bench/view"
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// tiny returns options for a run of a few messages. They validate, which also
// gives each pending receive a buffer of its own, as the race detector wants.
func tiny(b suite.Benchmark, sizes bench.Sizes) suite.Options {
	o := b.Defaults
	o.Sizes, o.Iterations, o.Warmup, o.Validate = sizes, 3, 1, true
	o.Window, o.Goroutines = min(o.Window, 4), min(o.Goroutines, 3)
	return o
}

func run(t *testing.T, b suite.Benchmark, o suite.Options, ranks int, options ...engine.Option) *suite.Report {
	t.Helper()
	var report *suite.Report
	var done, total int
	runRanks(t, ranks, func(t *testing.T, c *engine.Comm) {
		r, err := b.Run(t.Context(), c, o, func(d, n int) { done, total = d, n })
		if err != nil {
			t.Fatal(err)
		}
		if (r != nil) != (c.Rank() == 0) {
			t.Fatalf("rank %d got the report %v", c.Rank(), r)
		}
		if r != nil {
			report = r
		}
	}, options...)
	if report == nil {
		t.FailNow()
	}
	results := len(report.Rows) + len(report.Overlaps) + len(report.Cells) + len(report.Collectives) + len(report.Scales) +
		len(report.Tails) + len(report.Congestion) + len(report.Loads)*max(o.Pairings, 1) + o.Intervals
	if report.Fabric != nil {
		results = 2 * (len(report.Fabric.Hosts) + len(report.Fabric.Hosts)%2 - 1) // the passes
	}
	if report.Planned != nil {
		results = len(report.Planned.Contests) + 1
	}
	if done != results || total != results {
		t.Errorf("progress ended at %d of %d, for %d results", done, total, results)
	}
	return report
}

// runRanks leaves checking off, so that messages take the paths that a benchmark times.
func runRanks(t *testing.T, ranks int, f func(*testing.T, *engine.Comm), options ...engine.Option) {
	t.Helper()
	enginetest.Run(t, ranks, f, append(options, engine.WithCheck(false))...)
}

func sum(counts map[string]uint64) (total uint64) {
	for _, n := range counts {
		total += n
	}
	return total
}

func TestSweepsTimeTheMessagesThatTheyClaim(t *testing.T) {
	sizes, rows := bench.Sizes{Min: 0, Max: 16 << 10}, 16
	if testing.Short() {
		sizes.Min, rows = 8<<10, 2
	}
	for _, test := range []struct {
		name     string
		ranks    int
		messages uint64 // in 3 iterations
	}{
		{"latency", 2, 3 * 2},
		{"bw", 2, 3 * 4},
		{"bibw", 2, 3 * 4 * 2},
		{"mbw-mr", 4, 3 * 4 * 2},
		{"multi-lat", 6, 3 * 2 * 3},
		{"latency-mt", 2, 3 * 2 * 3},
	} {
		for _, transport := range []string{"shm", "tcp"} {
			t.Run(test.name+"/"+transport, func(t *testing.T) {
				b := suite.Named(test.name)
				r := run(t, b, tiny(b, sizes), test.ranks, engine.WithTransport(transport))
				if len(r.Rows) != rows || len(r.Ranks) != test.ranks || r.Ranks[0].Transport != transport || r.Ranks[0].Device == "" {
					t.Fatalf("%d rows, from ranks %+v", len(r.Rows), r.Ranks)
				}
				for _, row := range r.Rows {
					if sum(row.Protocols) != test.messages || row.Time.Median <= 0 || row.Rate <= 0 {
						t.Errorf("want %d messages and positive times, got %+v", test.messages, row)
					}
				}
			})
		}
	}
}

func TestRowsNameTheProtocolAndMover(t *testing.T) {
	b := suite.Named("latency")
	o := tiny(b, bench.Sizes{Min: 256 << 10, Max: 256 << 10})
	o.Alloc = true
	row := run(t, b, o, 2, engine.WithTransport("shm"), engine.WithProtocol("sender-get")).Rows[0]
	if row.Protocol() != "sender-get" || bench.Shares(row.Moved) != "mapped" {
		t.Errorf("got %+v", row.Path)
	}
}

func TestOverlapMeasuresBothSides(t *testing.T) {
	b := suite.Named("overlap")
	o := run(t, b, tiny(b, bench.Sizes{Min: 64 << 10, Max: 64 << 10}), 2).Overlaps[0]
	for _, side := range []bench.Hiding{o.Send, o.Recv} {
		if side.Exposed.Samples != 3 || sum(side.Protocols) != 3 || side.Percent < 0 || side.Percent >= 100 {
			t.Errorf("got %+v", side)
		}
	}
}

func TestScenariosForceEachProtocol(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes and checks hundreds of large messages")
	}
	b := suite.Named("scenarios")
	o := tiny(b, bench.Sizes{Min: 256 << 10, Max: 256 << 10})
	o.Iterations = 7 // more than one turn
	r := run(t, b, o, 2, engine.WithTransport("shm"))
	if len(r.Cells) != len(bench.Patterns()) {
		t.Fatalf("%d cells", len(r.Cells))
	}
	ran := map[string]uint64{}
	for _, cell := range r.Cells {
		for _, trial := range cell.Trials() {
			if trial.Total.Samples != o.Iterations || sum(trial.Protocols) != uint64(o.Iterations) {
				t.Errorf("%s: got %+v", cell.Pattern, trial)
			}
			ran[trial.Setting] += trial.Protocols[trial.Setting]
		}
	}
	for _, trial := range r.Cells[0].Forced {
		if ran[trial.Setting] == 0 {
			t.Errorf("%s never ran when it was forced", trial.Setting)
		}
	}
}

func TestCollectivesReportEverySize(t *testing.T) {
	for kind, sizes := range map[bench.Kind]bench.Sizes{
		bench.Allreduce: {Min: 12, Max: 24 << 10}, bench.Bcast: {Min: 0, Max: 16 << 10}, bench.Alltoall: {Min: 0, Max: 16 << 10}, bench.Barrier: {},
		bench.Scan: {Min: 12, Max: 48}, bench.Exscan: {Min: 12, Max: 48}, bench.ReduceScatter: {Min: 12, Max: 48},
		bench.Iallreduce: {Min: 12, Max: 24}, bench.Ibcast: {Min: 0, Max: 2}, bench.Ibarrier: {},
	} {
		for _, ranks := range []int{2, 5} {
			t.Run(fmt.Sprint(kind, " on ", ranks), func(t *testing.T) {
				b := suite.Named(string(kind))
				o := tiny(b, sizes)
				o.Alloc, o.Validate = ranks == 2, ranks != 2
				r := run(t, b, o, ranks)
				if len(r.Collectives) != len(sizes.List(2)) || len(r.Ranks) != ranks || r.Ranks[ranks-1].Transport == "" {
					t.Fatalf("%d sizes, from ranks %+v", len(r.Collectives), r.Ranks)
				}
				const rounding = 1e-6
				for _, c := range r.Collectives {
					if c.Time.Samples != o.Iterations || c.Min <= 0 || c.Min > c.Time.Mean+rounding || c.Time.Mean > c.Max+rounding ||
						(c.Overlap != nil) != (kind[0] == 'i') {
						t.Errorf("got %+v", c)
					}
				}
			})
		}
	}
}

func TestPlannedTimesBothWaysAndBothPriorities(t *testing.T) {
	b := suite.Named("planned")
	o := tiny(b, bench.Sizes{Min: 16 << 10, Max: 64 << 10})
	o.Alloc, o.Window = true, 2
	r := run(t, b, o, 2)
	if len(r.Planned.Contests) != 3 {
		t.Fatalf("got %+v", r.Planned)
	}
	for _, s := range r.Timings() {
		if s.Median <= 0 || strings.Contains(s.Keys, "urgent") && s.Samples != o.Iterations {
			t.Errorf("got %+v", s)
		}
	}
	if o.Sizes.Min = 0; b.Check(o, 2) == nil {
		t.Error("empty messages are accepted")
	}
}

func TestChannelsComparesJobsOfGrowingSize(t *testing.T) {
	t.Setenv("TRYST_TRANSPORT", "shm")
	b := suite.Named("channels")
	o := b.Defaults
	o.Sizes, o.Iterations, o.Time = bench.Sizes{Min: 8, Max: 16}, 20, time.Millisecond
	r := run(t, b, o, 3)
	if len(r.Scales) != 2 {
		t.Fatalf("got %+v", r.Scales)
	}
	for i, s := range r.Scales {
		peers := float64(i + 1)
		if s.Ranks != i+2 || s.Hosts != 1 || s.Peers["shm"] != peers || s.Counters["shm.channels"] != 1+peers || s.PairRings != peers*(128<<10) ||
			s.Latency.Samples != 1 || s.LatencyOfTwo.Samples != 1 || s.Ratio != s.Latency.Median/s.LatencyOfTwo.Median {
			t.Errorf("got %+v", s)
		}
	}
	checkText(t, r, "Shm peers", "Of two(us)", "\n3  ")
	checkPlot(t, r, "calculated")
}

func TestFabricMeasuresEveryLink(t *testing.T) {
	b := suite.Named("fabric")
	r := run(t, b, tiny(b, bench.Sizes{Min: 8, Max: 64 << 10}), 3, engine.WithTransport("tcp"))
	if f := r.Fabric; !f.OneHost || len(f.Hosts) != 3 || len(f.Links) != 6 || len(f.Findings) > 0 {
		t.Fatalf("got %+v", f)
	}
	for _, link := range r.Fabric.Links {
		if link.Transport != "tcp" || link.Latency <= 0 || link.Bandwidth <= 0 {
			t.Errorf("got %+v", link)
		}
	}
	checkText(t, r, "3 hosts, 6 links by tcp", "\nOK: ")
}

func checkPlot(t *testing.T, r *suite.Report, want string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plot.svg")
	if err := view.Plot(path, r); err != nil {
		t.Fatal(err)
	}
	if picture, err := os.ReadFile(path); !strings.Contains(string(picture), want) {
		t.Errorf("no %q in the plot: %v", want, err)
	}
}

func checkText(t *testing.T, r *suite.Report, wants ...string) {
	t.Helper()
	var text strings.Builder
	if err := view.WriteText(&text, r); err != nil {
		t.Fatal(err)
	}
	for _, want := range wants {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}
