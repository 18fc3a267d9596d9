package view

import (
	"fmt"
	"strings"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
)

var (
	collectiveView = view{pairsHeader, collectiveTable, nil, collectivePlot}
	barrierView    = view{pairsHeader, barrierTable, nil, collectivePlot}
)

func collectiveTable(r *suite.Report) ([]string, [][]string) {
	rows := [][]string{{"Size", "Avg Latency(us)", "Min Latency(us)", "Max Latency(us)", "Iterations", "Median(us)", "P99(us)", "Spread(%)"}}
	notes := []string{
		"Avg, Min and Max are over the ranks, of each one's mean time in the call.",
		"Median, P99 and spread are over iterations, of the mean of the ranks' times.",
	}
	if r.Collectives[0].Overlap != nil {
		rows[0] = append(rows[0], "Exposed(us)", "Overlap(%)")
		notes = append(notes, "The call includes its Wait. Exposed: what it still costs if the ranks compute between the two.")
	}
	for i, c := range r.Collectives {
		rows = append(rows, strings.Fields(fmt.Sprintf("%d %.3f %.3f %.3f %d %.3f %.3f %.1f",
			c.Size, c.Time.Mean, c.Min, c.Max, c.Time.Samples, c.Time.Median, c.Time.P99, c.Time.Spread)))
		if c.Overlap != nil {
			rows[i+1] = append(rows[i+1], fmt.Sprintf("%.3f", c.Overlap.Exposed.Median), fmt.Sprintf("%.1f", c.Overlap.Percent))
		}
	}
	return notes, rows
}

// barrierTable has no sizes.
func barrierTable(r *suite.Report) ([]string, [][]string) {
	notes, rows := collectiveTable(r)
	for i := range rows {
		rows[i] = rows[i][1:]
	}
	return notes, rows
}

func collectivePlot(r *suite.Report) (figure, error) {
	var sizes []string
	median, p99 := curve{name: "median"}, curve{name: "p99"}
	for _, c := range r.Collectives {
		sizes = append(sizes, bench.FormatSize(c.Size))
		median.values, p99.values = append(median.values, c.Time.Median), append(p99.values, c.Time.P99)
	}
	f, err := curves(fmt.Sprintf("%d ranks; lower is better", len(r.Ranks)), "Message size", "Time in the call (µs)", sizes, median, p99)
	if err == nil {
		LogScale(&f.Y)
	}
	return f, err
}
