package suite

import (
	"context"
	"errors"
	"slices"
	"strings"

	"time"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
)

const (
	// minRuns is in how many runs, at least, a time must be over its limit to have regressed. A stall
	// seldom hits one result so often, and a slower machine or build always does.
	minRuns = 5
	// pauses is into how many parts Rule.Confirm is cut, each with one run at most. The best of
	// hundreds of short runs would be too lucky to compare with a baseline's one.
	pauses = 15
	// maxNoise bounds, in percent, what a baseline's spread adds to the tolerance.
	maxNoise = 100
)

// A Rule says when a time has regressed.
type Rule struct {
	// Tolerance is by how many percent it may be above its baseline's.
	Tolerance float64 `json:"tolerance_percent"`
	// Confirm is for how long it must stay over its limit. A virtual machine can be slow for
	// tens of seconds, while its host has put its CPUs far apart.
	Confirm time.Duration `json:"confirm_ns"`
}

// UsualRule is for a machine that may be shared.
var UsualRule = Rule{30, time.Minute}

// A Comparison holds the runs of a benchmark against a baseline.
type Comparison struct {
	Rule
	Runs    int      `json:"runs"`
	Changes []Change `json:"changes"`
}

// A Change is what became of one of the baseline's times.
type Change struct {
	Name      string  `json:"name"`
	Baseline  float64 `json:"baseline_us"`
	Limit     float64 `json:"limit_us"`
	Best      float64 `json:"best_us"` // of the runs, or 0 if none has that time
	Regressed bool    `json:"regressed"`
}

func newComparison(baseline *Report, rule Rule) *Comparison {
	c := &Comparison{Rule: rule}
	for _, t := range baseline.Timings() {
		if !t.aside {
			// A median can be anywhere among samples that are far apart, so their spread is allowed too.
			limit := t.Median * (1 + (rule.Tolerance+min(max(t.Spread, 0), maxNoise))/100)
			c.Changes = append(c.Changes, Change{Name: t.name(), Baseline: t.Median, Limit: limit})
		}
	}
	return c
}

func (t Timing) name() string { return strings.TrimPrefix(t.Name(), "/") }

// add takes in a run that began so long after the first, and reports whether another is needed.
func (c *Comparison) add(run *Report, began time.Duration) (again bool) {
	c.Runs++
	medians := map[string]float64{}
	for _, t := range run.Timings() {
		medians[t.name()] = t.Median
	}
	for i := range c.Changes {
		change := &c.Changes[i]
		if median, ok := medians[change.Name]; ok && (change.Best == 0 || median < change.Best) {
			change.Best = median
		}
		change.Regressed = change.Best == 0 || change.Best > change.Limit
	}
	// The medians of a drift are already over many intervals, and it may have taken hours.
	return len(c.Regressions()) > 0 && (c.Runs < minRuns || began < c.Confirm) && run.Drift == nil
}

// Regressions returns the times that were over their limits in every run. The nil Comparison has none.
func (c *Comparison) Regressions() []Change {
	if c == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.Changes), func(change Change) bool { return !change.Regressed })
}

// RunAgainst is Run, repeated while some time is worse than in the baseline, which only rank 0
// reads. The report is that of the first run, with the comparison.
func (b Benchmark) RunAgainst(ctx context.Context, c *engine.Comm, o Options, path string, rule Rule, progress bench.Progress) (first *Report, err error) {
	var comparison *Comparison
	var refusal error
	if c.Rank() == 0 {
		var baseline *Report
		if baseline, refusal = b.ReadBaseline(path, o, c.Size()); refusal == nil {
			comparison = newComparison(baseline, rule)
		}
	}
	again, err := bench.Share(ctx, c, refusal == nil)
	if !again {
		return nil, errors.Join(refusal, err)
	}
	for start := time.Now(); again; {
		began := time.Since(start)
		report, err := b.Run(ctx, c, o, progress)
		if err != nil {
			return nil, err
		}
		if report != nil && first == nil {
			first, report.Baseline = report, comparison
		}
		again = report != nil && comparison.add(report, began)
		if again {
			select {
			case <-time.After(began + rule.Confirm/pauses - time.Since(start)):
			case <-ctx.Done():
			}
		}
		if again, err = bench.Share(ctx, c, again); err != nil {
			return nil, err
		}
	}
	return first, nil
}
