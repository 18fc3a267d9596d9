package view

import (
	"fmt"
	"math"
	"strings"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
)

var (
	incastView    = view{pairsHeader, incastTable, nil, loadPlot}
	bisectionView = view{pairsHeader, bisectionTable, nil, loadPlot}
	driftView     = view{pairsHeader, driftTable, driftFooter, driftPlot}
)

func incastTable(r *suite.Report) ([]string, [][]string) {
	rows := [][]string{{"Size", "Total(MB/s)", "Slowest sender(MB/s)", "Fastest sender(MB/s)", "Slowest rank", "Transport"}}
	for _, l := range r.Loads {
		rows = append(rows, strings.Fields(fmt.Sprintf("%d %.2f %.2f %.2f %d %s",
			l.Size, l.Bandwidth, l.Slowest.Bandwidth, l.Fastest.Bandwidth, l.Slowest.From, bench.Shares(l.Transports))))
	}
	return []string{"MB is 10^6 bytes. Every other rank sends the same number of messages to rank 0. The total is by the wall clock."}, rows
}

func bisectionTable(r *suite.Report) ([]string, [][]string) {
	rows := [][]string{{"Size", "Mean(MB/s)", "Worst(MB/s)", "Best(MB/s)", "Slowest pair(MB/s)", "Fastest pair(MB/s)", "Slowest ranks", "Transport"}}
	for _, l := range r.Loads {
		rows = append(rows, strings.Fields(fmt.Sprintf("%d %.2f %.2f %.2f %.2f %.2f %d,%d %s", l.Size, l.Bandwidth, l.Worst, l.Best,
			l.Slowest.Bandwidth, l.Fastest.Bandwidth, l.Slowest.From, l.Slowest.To, bench.Shares(l.Transports))))
	}
	return []string{
		fmt.Sprintf("Mean, Worst and Best are over %d random pairings with seed %d, of the total of all pairs by the wall clock.", r.Options.Pairings, r.Options.Seed),
		"MB is 10^6 bytes. Figures count both directions.",
	}, rows
}

func loadPlot(r *suite.Report) (figure, error) {
	var sizes []string
	total, slowest := curve{name: "all flows"}, curve{name: "the slowest flow"}
	for _, l := range r.Loads {
		sizes = append(sizes, bench.FormatSize(l.Size))
		total.values, slowest.values = append(total.values, l.Bandwidth), append(slowest.values, l.Slowest.Bandwidth)
	}
	f, err := curves("Higher is better", "Message size", "Bandwidth (MB/s)", sizes, total, slowest)
	if err == nil {
		f.Y.Min, f.Y.Max = 0, math.Max(1.15*f.Y.Max, 1) // room for the legend
	}
	return f, err
}

func driftTable(r *suite.Report) ([]string, [][]string) {
	rows := [][]string{append([]string{"Start(s)", "MB/s"}, tailHeadings...)}
	for _, i := range r.Drift.Intervals {
		rows = append(rows, append([]string{fmt.Sprintf("%.2f", i.Start), fmt.Sprintf("%.2f", i.Bandwidth)}, tailCells(i.Tail)...))
	}
	sizes := r.Options.Sizes
	return []string{
		fmt.Sprintf("Each interval has round trips of %s, and then a stream of %s. MB/s is the total of all pairs.", bench.FormatSize(sizes.Min), bench.FormatSize(sizes.Max)),
		tailNote,
	}, rows
}

func driftFooter(r *suite.Report) []string {
	return []string{fmt.Sprintf("# From the first quarter of the run to the last: median round trip %+.1f%%, bandwidth %+.1f%%", r.Drift.Latency, r.Drift.Bandwidth)}
}

func driftPlot(r *suite.Report) (figure, error) {
	var starts []string
	latency, bandwidth, first := curve{name: "median round trip"}, curve{name: "bandwidth"}, r.Drift.Intervals[0]
	for _, i := range r.Drift.Intervals {
		starts = append(starts, fmt.Sprintf("%.1f", i.Start))
		latency.values = append(latency.values, i.Tail.Time.Median/first.Tail.Time.Median)
		bandwidth.values = append(bandwidth.values, i.Bandwidth/first.Bandwidth)
	}
	f, err := curves("Level is better", "Start of the interval (s)", "Ratio to the first interval", starts, latency, bandwidth)
	if err == nil {
		f.Y.Min, f.Y.Max = 0, 1.2*f.Y.Max // room for the legend
	}
	return f, err
}
