// Package gain measures what one way of running a job gains over another, by running them in turns,
// and searches for the changes that gain most.
//
// It is a part of the tryst command, not API.
package gain

import (
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"

	"github.com/montanaflynn/stats"
)

// MinRuns is the fewest pairs whose signs can be all alike less than 5% of the time.
const MinRuns = 6

// A change is by how much one way of running takes longer than another, as a fraction, with
// its 95% confidence interval.
type change struct{ low, estimate, high float64 }

// pairedChange compares MinRuns or more times, each with the base's of the same turn. It is the
// Hodges–Lehmann estimate of their ratio with Wilcoxon's interval, which a disturbed run hardly moves.
func pairedChange(times, base []float64) change {
	var logs, means []float64
	for i := range times {
		logs = append(logs, math.Log(times[i]/base[i]))
		for _, other := range logs {
			means = append(means, (logs[i]+other)/2)
		}
	}
	slices.Sort(means)
	n := float64(len(times))
	k := int(math.Round(stats.NormPpf(0.025, n*(n+1)/4, math.Sqrt(n*(n+1)*(2*n+1)/24))))
	median, _ := stats.Median(means) // which fails only on none
	return change{math.Expm1(means[k-1]), math.Expm1(median), math.Expm1(means[len(means)-k])}
}

// describe claims a gain or a loss only if the whole interval is one.
func (c change) describe(neither string) string {
	switch {
	case c.high < 0:
		return fmt.Sprintf("%.1f%% less time (%.1f%% to %.1f%%)", -100*c.estimate, -100*c.high, -100*c.low)
	case c.low > 0:
		return fmt.Sprintf("%.1f%% more time (%.1f%% to %.1f%%)", 100*c.estimate, 100*c.low, 100*c.high)
	}
	return fmt.Sprintf("%s beyond noise: %+.1f%% in time (%+.1f%% to %+.1f%%)", neither, 100*c.estimate, 100*c.low, 100*c.high)
}

// A Comparison is of two variants that have run. Neither is its text for when they do not differ.
type Comparison struct {
	Of, Against *Variant
	Neither     string
}

// Write prints the times of variants that have run, and the comparisons between them.
func Write(out io.Writer, variants []*Variant, comparisons []Comparison) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\nSeconds\tmedian\tleast\tmost")
	for _, v := range variants {
		fmt.Fprintf(w, "%s\t%.3f\t%.3f\t%.3f\n", v.Name, v.median(), slices.Min(v.seconds), slices.Max(v.seconds))
	}
	fmt.Fprintln(w, "\nMeasured, with 95% confidence intervals:")
	for _, c := range comparisons {
		fmt.Fprintf(w, "%s against %s:\t%s\n", c.Of.Name, c.Against.Name, pairedChange(c.Of.seconds, c.Against.seconds).describe(c.Neither))
	}
	return w.Flush()
}
