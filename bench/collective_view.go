package bench

import (
	"fmt"
	"strings"
)

var (
	collectiveView = view{pairsHeader, collectiveTable, nil, collectivePlot}
	barrierView    = view{pairsHeader, barrierTable, nil, collectivePlot}
)

func collectiveTable(r *Report) ([]string, [][]string) {
	rows := [][]string{{"Size", "Avg Latency(us)", "Min Latency(us)", "Max Latency(us)", "Iterations", "Median(us)", "P99(us)", "Spread(%)"}}
	for _, c := range r.Collectives {
		rows = append(rows, strings.Fields(fmt.Sprintf("%d %.3f %.3f %.3f %d %.3f %.3f %.1f",
			c.Size, c.Time.Mean, c.Min, c.Max, c.Time.Samples, c.Time.Median, c.Time.P99, c.Time.Spread)))
	}
	return []string{
		"Avg, Min and Max are over the ranks, of each one's mean time in the call.",
		"Median, P99 and spread are over iterations, of the mean of the ranks' times.",
	}, rows
}

// barrierTable has no sizes.
func barrierTable(r *Report) ([]string, [][]string) {
	notes, rows := collectiveTable(r)
	for i := range rows {
		rows[i] = rows[i][1:]
	}
	return notes, rows
}

func collectivePlot(r *Report) (figure, error) {
	var sizes []string
	median, p99 := curve{name: "median"}, curve{name: "p99"}
	for _, c := range r.Collectives {
		sizes = append(sizes, FormatSize(c.Size))
		median.values, p99.values = append(median.values, c.Time.Median), append(p99.values, c.Time.P99)
	}
	f, err := curves(fmt.Sprintf("%d ranks; lower is better", len(r.Ranks)), "Message size", "Time in the call (µs)", sizes, median, p99)
	if err == nil {
		LogScale(&f.Y)
	}
	return f, err
}
