package bench

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

func named(t *testing.T, name string) Benchmark {
	t.Helper()
	for _, b := range All() {
		if b.Name == name {
			return b
		}
	}
	t.Fatalf("no benchmark %q", name)
	return Benchmark{}
}

// tiny returns options for a run of a few messages. They validate, which also
// gives each pending receive a buffer of its own, as the race detector wants.
func tiny(b Benchmark, sizes Sizes) Options {
	o := b.Defaults
	o.Sizes, o.Iterations, o.Warmup, o.Validate = sizes, 3, 1, true
	o.Window, o.Goroutines = min(o.Window, 4), min(o.Goroutines, 3)
	return o
}

// runRanks leaves checking off, so that messages take the paths that a benchmark times.
func runRanks(t *testing.T, ranks int, f func(*testing.T, *engine.Comm), options ...engine.Option) {
	t.Helper()
	enginetest.Run(t, ranks, f, append(options, engine.WithCheck(false))...)
}

func run(t *testing.T, b Benchmark, o Options, ranks int, options ...engine.Option) *Report {
	t.Helper()
	var report *Report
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
	results := len(report.Rows) + len(report.Overlaps) + len(report.Cells) + len(report.Collectives) + len(report.Scales)
	if report.Fabric != nil {
		results = passesFor(len(report.Fabric.Hosts))
	}
	if report.Planned != nil {
		results = len(report.Planned.Contests) + 1
	}
	if done != results || total != results {
		t.Errorf("progress ended at %d of %d, for %d results", done, total, results)
	}
	return report
}

func TestSweepsTimeTheMessagesThatTheyClaim(t *testing.T) {
	sizes, rows := Sizes{0, 16 << 10}, 16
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
				b := named(t, test.name)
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
	b := named(t, "latency")
	o := tiny(b, Sizes{256 << 10, 256 << 10})
	o.Alloc = true
	row := run(t, b, o, 2, engine.WithTransport("shm"), engine.WithProtocol("sender-get")).Rows[0]
	if row.Protocol() != "sender-get" || shares(row.Moved) != "mapped" {
		t.Errorf("got %+v", row.Path)
	}
}

func TestAutomaticIterationsStayWithinBounds(t *testing.T) {
	for _, k := range []Case{{Kind: PingPong, Size: 8}, {Kind: Ring, Size: 8}, {Kind: Arrival, Size: 32 << 10}} {
		k.Method = Method{Iterations: Automatic, Warmup: Automatic, Time: time.Nanosecond}
		runRanks(t, 4, func(t *testing.T, c *engine.Comm) {
			m, err := Measure(t.Context(), c, k)
			if err != nil || len(m.Samples) != MinBatches {
				t.Errorf("%s: %d samples, %v", k.Kind, len(m.Samples), err)
			}
		})
	}
}

// In a sweep, every size but the first follows a whole measurement.
func TestTheFirstSizeStartsAsWarmAsTheOthers(t *testing.T) {
	o := Options{Sizes: Sizes{64 << 10, 64 << 10}, Method: Method{Iterations: 1, Warmup: Automatic, Time: time.Nanosecond}}
	runRanks(t, 2, func(t *testing.T, c *engine.Comm) {
		var before uint64
		j := &job{comm: c, kind: PingPong, options: o, progress: func(int, int) {}}
		err := j.eachSize(t.Context(), func(Case) error {
			before = sum(c.Stats().Messages)
			return nil
		})
		if want := uint64(WarmupMessages/2 + MinBatches); err != nil || before < want {
			t.Errorf("%d messages came before the first size, want %d or more: %v", before, want, err)
		}
	})
}

func TestOverlapMeasuresBothSides(t *testing.T) {
	b := named(t, "overlap")
	o := run(t, b, tiny(b, Sizes{64 << 10, 64 << 10}), 2).Overlaps[0]
	for _, side := range []Hiding{o.Send, o.Recv} {
		if side.Exposed.Samples != 3 || sum(side.Protocols) != 3 || side.Percent < 0 || side.Percent >= 100 {
			t.Errorf("got %+v", side)
		}
	}
}

func TestScenariosForceEachProtocol(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes and checks hundreds of large messages")
	}
	b := named(t, "scenarios")
	o := tiny(b, Sizes{256 << 10, 256 << 10})
	o.Iterations = messagesPerTurn + 1
	r := run(t, b, o, 2, engine.WithTransport("shm"))
	if len(r.Cells) != len(patterns) {
		t.Fatalf("%d cells", len(r.Cells))
	}
	ran := map[string]uint64{}
	for _, cell := range r.Cells {
		for _, trial := range cell.trials() {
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

func TestValidationCatchesCorruption(t *testing.T) {
	last := func(l *lane) []byte { return l.out.distinct[len(l.out.distinct)-1] }
	faults := map[string]func(l *lane){
		"one bit":   func(l *lane) { last(l)[l.Size-1] ^= 1 },
		"too short": func(l *lane) { l.out.messages[0] = l.out.messages[0][:l.Size-1] },
		"reordered": func(l *lane) { l.out.messages[0], l.out.messages[1] = l.out.messages[1], l.out.messages[0] },
		"stale":     func(l *lane) { l.serial--; l.writeOut() },
		"none":      func(*lane) {},
	}
	for name, fault := range faults {
		for _, kind := range []Kind{PingPong, Stream, BiStream} {
			for _, size := range []int{3, 20_001} {
				k := Case{Kind: kind, Size: size, Method: Method{Iterations: 2, Validate: true}}
				if kind != PingPong {
					k.Window = 2
				}
				runRanks(t, 2, func(t *testing.T, c *engine.Comm) {
					l, err := newLane(c, k, 0)
					if err != nil {
						t.Fatal(err)
					}
					if l.leader {
						l.rewrite()
						fault(l)
						l.Validate = false // so that run does not write the messages again
						if err := errors.Join(l.meet(t.Context()), l.run(t.Context(), 1)); err != nil {
							t.Error(err)
						}
						return
					}
					err = l.run(t.Context(), 1)
					if caught := err != nil && strings.Contains(err.Error(), "validation failed"); caught == (name == "none") {
						t.Errorf("fault %s, %s of %d bytes: got %v", name, kind, size, err)
					}
				})
			}
		}
	}
}

func TestEveryBenchmarkPrintsAndPlots(t *testing.T) {
	if testing.Short() {
		t.Skip("drawing is slow, and runs in one goroutine")
	}
	for _, b := range All() {
		if b.Kind == AllToAll || b.Kind == Tournament || b.Kind == Planned || b.Kind.Collective() {
			continue // they have tests of their own
		}
		t.Run(b.Name, func(t *testing.T) {
			r := sampleReport(b)
			var text strings.Builder
			if err := errors.Join(b.WriteText(&text, r), r.WriteBenchstat(&text)); err != nil {
				t.Fatal(err)
			}
			for _, want := range []string{"CPUs 3,", "by shm (memfd)", "cooperative", "Spread(%)", "/size=65536\t5\t2000.00 ns/op"} {
				if !strings.Contains(text.String(), want) {
					t.Errorf("no %q in\n%s", want, &text)
				}
			}
			checkPlot(t, b, r, "plot.svg", "64KiB")
			checkPlot(t, b, r, "plot.png", "\x89PNG")
		})
	}
}

func checkPlot(t *testing.T, b Benchmark, r *Report, name, want string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := b.Plot(path, r); err != nil {
		t.Fatal(err)
	}
	if picture, err := os.ReadFile(path); !strings.Contains(string(picture), want) {
		t.Errorf("no %q in %s: %v", want, name, err)
	}
}

func checkText(t *testing.T, b Benchmark, r *Report, wants ...string) {
	t.Helper()
	var text strings.Builder
	if err := b.WriteText(&text, r); err != nil {
		t.Fatal(err)
	}
	for _, want := range wants {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}
