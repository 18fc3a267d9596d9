package suite

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"time"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
	"github.com/tryst/tryst/internal/tool/jsonlimit"
)

// madeUp returns a report of latency with these medians, at sizes from 1.
func madeUp(spread float64, medians ...float64) *Report {
	r := &Report{Format: formatVersion, Benchmark: "latency", Options: Named("latency").Defaults, Ranks: make([]Rank, 2)}
	for i, median := range medians {
		r.Options.Sizes.Max = 1 << i
		r.Rows = append(r.Rows, bench.Row{Size: 1 << i, Time: bench.Summary{Median: median, Spread: spread}})
	}
	return r
}

func compare(baseline *Report, next func(run int) *Report) *Comparison {
	c := newComparison(baseline, Rule{Tolerance: UsualRule.Tolerance})
	for again := true; again; {
		again = c.add(next(c.Runs), 0)
	}
	return c
}

func TestOnlyWhatIsSlowInEveryRunHasRegressed(t *testing.T) {
	for name, test := range map[string]struct {
		spread    float64
		runs      [][]float64 // in turns, against 10 and 10
		taken     int
		regressed string
	}{
		"the same":              {0, [][]float64{{10, 10}}, 1, ""},
		"faster":                {0, [][]float64{{1, 1}}, 1, ""},
		"within the tolerance":  {0, [][]float64{{12.9, 12.9}}, 1, ""},
		"one size slower":       {0, [][]float64{{10, 13.1}}, minRuns, "size=2"},
		"all slower":            {0, [][]float64{{20, 20}}, minRuns, "size=1 size=2"},
		"one bad run":           {0, [][]float64{{90, 90}, {10, 10}}, 2, ""},
		"stalls that wander":    {0, [][]float64{{90, 10}, {10, 90}}, 2, ""},
		"within a wide spread":  {40, [][]float64{{16.9, 17.1}}, minRuns, "size=2"},
		"a spread with no end":  {1e6, [][]float64{{22, 24}}, minRuns, "size=2"},
		"a result that is gone": {0, [][]float64{{10}}, minRuns, "size=2"},
	} {
		c := compare(madeUp(test.spread, 10, 10), func(run int) *Report { return madeUp(0, test.runs[run%len(test.runs)]...) })
		var names []string
		for _, change := range c.Regressions() {
			names = append(names, change.Name)
		}
		if got := strings.Join(names, " "); got != test.regressed || c.Runs != test.taken {
			t.Errorf("%s: got %q after %d runs", name, got, c.Runs)
		}
	}
}

func TestASlowSpellIsOutwaited(t *testing.T) {
	for spell, want := range map[time.Duration]int{50 * time.Second: 0, time.Hour: 1} {
		c := newComparison(madeUp(0, 10), UsualRule)
		for began, again := time.Duration(0), true; again; began += UsualRule.Confirm / pauses {
			again = c.add(madeUp(0, map[bool]float64{true: 26, false: 10}[began < spell]), began)
		}
		if len(c.Regressions()) != want || c.Runs > pauses+1 {
			t.Errorf("slow for %v: got %+v", spell, c)
		}
	}
}

func TestALongerTailIsARegression(t *testing.T) {
	tail := func(p99 float64) *Report {
		return &Report{Tails: []bench.Tail{{Size: 8, Time: bench.Summary{Median: 1, P99: p99}}}}
	}
	for p99, want := range map[float64]int{22: 0, 24: 1} {
		if c := compare(tail(10), func(int) *Report { return tail(p99) }); len(c.Regressions()) != want {
			t.Errorf("got %+v", c)
		}
	}
}

// Each made-up time varies by 5%, and one in twenty meets a stall that triples it.
func TestNoiseIsQuietAndARegressionIsNot(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	noisy := func(factor float64) *Report {
		medians := make([]float64, 23)
		for i := range medians {
			if medians[i] = factor * math.Exp(0.05*random.NormFloat64()); random.IntN(20) == 0 {
				medians[i] *= 3
			}
		}
		return madeUp(5, medians...)
	}
	for range 200 {
		for _, factor := range []float64{1, 1.6} {
			if c := compare(noisy(1), func(int) *Report { return noisy(factor) }); (len(c.Regressions()) > 0) != (factor > 1) {
				t.Fatalf("at %g times the baseline: got %+v", factor, c)
			}
		}
	}
}

func store(t *testing.T, r *Report, change func([]byte) []byte) string {
	t.Helper()
	var text bytes.Buffer
	if err := r.WriteJSON(&text); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "baseline.json")
	if err := os.WriteFile(path, change(text.Bytes()), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestWrongBaselinesAreRefused(t *testing.T) {
	good := madeUp(0, 1, 2)
	changed := func(change func(*Report)) string {
		r := madeUp(0, 1, 2)
		change(r)
		return store(t, r, bytes.Clone)
	}
	text := func(s string) string { return store(t, good, func([]byte) []byte { return []byte(s) }) }
	huge := text("{")
	if err := os.Truncate(huge, maxBaselineBytes+1); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		filepath.Join(t.TempDir(), "absent"): "no such file",
		t.TempDir():                          "not a regular file",
		huge:                                 "larger than the limit",
		text(""):                             "it is empty",
		text("# tryst bench latency"):        "not the whole output",
		text(`{"verdict": "ok"}`):            "not the output of tryst bench",
		text(`{"rows": [` + strings.Repeat("{},", 1<<15) + `{}]}`):           "rows",
		store(t, good, func(b []byte) []byte { return b[:len(b)/2] }):        "not the whole output",
		store(t, good, func(b []byte) []byte { return slices.Concat(b, b) }): "of one run",
		changed(func(r *Report) { r.Format = 2 }):                            "format 2",
		changed(func(r *Report) { r.Benchmark = "bw" }):                      `of the benchmark "bw"`,
		changed(func(r *Report) { r.Ranks = make([]Rank, 4) }):               "on 4 ranks",
		changed(func(r *Report) { r.Options.Sizes.Max = 64 }):                "-m 1:64, not with -m 1:2",
		changed(func(r *Report) { r.Options.Alloc = true }):                  "--alloc=true",
		changed(func(r *Report) { r.Rows = r.Rows[:1] }):                     "no result for size 2",
		changed(func(r *Report) { r.Rows = nil }):                            "no times",
		changed(func(r *Report) { r.Rows[1].Time.Median = 0 }):               "cannot be from such a run",
		store(t, good, func(b []byte) []byte {
			return bytes.ReplaceAll(append([]byte("\ufeff"), b...), []byte("\n"), []byte("\r\n"))
		}): "",
	} {
		if _, err := Named("latency").ReadBaseline(path, good.Options, 2); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReleasedOutputsAreBaselines(t *testing.T) {
	paths, err := filepath.Glob("../../internal/test/compat/testdata/samples/bench-*.json")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	for _, path := range paths {
		r, err := readReport(path)
		if err == nil {
			_, err = Named(r.Benchmark).ReadBaseline(path, r.Options, len(r.Ranks))
		}
		if err != nil {
			t.Fatal(err)
		}
		if c := compare(r, func(int) *Report { return r }); len(c.Changes) == 0 || len(c.Regressions()) > 0 {
			t.Errorf("%s against itself: got %+v", path, c)
		}
	}
}

func TestEveryListOfABaselineHasALimit(t *testing.T) {
	var visit func(key string, of reflect.Type)
	visit = func(key string, of reflect.Type) {
		switch kind := of.Kind(); kind {
		case reflect.Struct:
			for field := range of.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				visit(name, field.Type)
			}
		case reflect.Slice, reflect.Map, reflect.Pointer:
			if kind != reflect.Pointer && !slices.ContainsFunc(baselineLimits, func(l jsonlimit.Limit) bool { return l.Key == key }) {
				t.Errorf("%q has none", key)
			}
			visit(key, of.Elem())
		}
	}
	visit("", reflect.TypeFor[Report]())
}

// No message takes a femtosecond or an hour, so the verdicts depend on no clock.
func TestAllRanksRepeatARunThatSeemsSlow(t *testing.T) {
	for median, runs := range map[float64]int{1e-9: minRuns, 3.6e9: 1, 0: 0} {
		baseline := madeUp(0, median)
		path, o := store(t, baseline, bytes.Clone), baseline.Options
		o.Iterations, o.Warmup = 2, 1
		enginetest.Run(t, 2, func(t *testing.T, c *engine.Comm) {
			r, err := Named("latency").RunAgainst(t.Context(), c, o, path, Rule{Confirm: time.Nanosecond}, nil)
			if (err != nil) != (runs == 0 && c.Rank() == 0) || (r != nil) != (runs > 0 && c.Rank() == 0) ||
				r != nil && (r.Baseline.Runs != runs || len(r.Baseline.Regressions()) != runs/minRuns) {
				t.Errorf("against %g us: got %+v, %v", median, r, err)
			}
		})
	}
}
