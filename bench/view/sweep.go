package view

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
)

var (
	latencyView   = view{pairsHeader, latencyTable, nil, latencyPlot}
	threadedView  = view{pairsHeader, threadedTable, nil, latencyPlot}
	bandwidthView = view{pairsHeader, bandwidthTable, nil, bandwidthPlot}
	rateView      = view{pairsHeader, rateTable, nil, bandwidthPlot}
)

// A column is a heading and how to fill it.
type column struct {
	heading string
	format  string
	value   func(bench.Row) float64
}

// sweepTable puts columns between those that every sweep has.
func sweepTable(r *suite.Report, columns ...column) [][]string {
	headings := []string{"Size"}
	for _, c := range columns {
		headings = append(headings, c.heading)
	}
	rows := [][]string{append(headings, "Spread(%)", "Samples", "Batch", "Protocol", "Mover")}
	for _, row := range r.Rows {
		cells := []string{strconv.Itoa(row.Size)}
		for _, c := range columns {
			cells = append(cells, fmt.Sprintf(c.format, c.value(row)))
		}
		rows = append(rows, append(cells, fmt.Sprintf("%.1f", row.Time.Spread),
			strconv.Itoa(row.Time.Samples), strconv.Itoa(row.Batch), row.Protocol(), bench.Shares(row.Moved)))
	}
	return rows
}

const (
	latencyNote   = "A sample is the mean of a batch of round trips, halved. Median, P99 and spread are over samples; \"tryst bench tail\" times single round trips."
	bandwidthNote = "MB is 10^6 bytes. A sample is a batch of windows; 99% of samples are faster than P99."
)

var (
	latencyColumns = []column{
		{"Avg Latency(us)", "%.3f", func(r bench.Row) float64 { return r.Time.Mean }},
		{"Median(us)", "%.3f", func(r bench.Row) float64 { return r.Time.Median }},
		{"P99(us)", "%.3f", func(r bench.Row) float64 { return r.Time.P99 }},
	}
	rateColumn      = column{"Messages/s", "%.0f", func(r bench.Row) float64 { return r.Rate }}
	medianBandwidth = column{"Median(MB/s)", "%.2f", func(r bench.Row) float64 { return bandwidthAt(r, r.Time.Median) }}
	p99Bandwidth    = column{"P99(MB/s)", "%.2f", func(r bench.Row) float64 { return bandwidthAt(r, r.Time.P99) }}
)

func meanBandwidth(r bench.Row) float64 { return r.Bandwidth }

// bandwidthAt is the total if every message took that many microseconds.
func bandwidthAt(r bench.Row, micros float64) float64 { return r.Bandwidth * r.Time.Mean / micros }

func latencyTable(r *suite.Report) ([]string, [][]string) {
	return []string{latencyNote}, sweepTable(r, latencyColumns...)
}

func threadedTable(r *suite.Report) ([]string, [][]string) {
	return []string{latencyNote, "Latency is that of one goroutine; Messages/s is the total of all, in both directions."},
		sweepTable(r, slices.Concat(latencyColumns, []column{rateColumn})...)
}

func bandwidthTable(r *suite.Report) ([]string, [][]string) {
	return []string{bandwidthNote}, sweepTable(r, column{"Bandwidth (MB/s)", "%.2f", meanBandwidth}, medianBandwidth, p99Bandwidth)
}

func rateTable(r *suite.Report) ([]string, [][]string) {
	return []string{bandwidthNote, fmt.Sprintf("Figures are totals over all pairs: %d.", len(r.Ranks)/2)},
		sweepTable(r, column{"MB/s", "%.2f", meanBandwidth}, rateColumn, medianBandwidth, p99Bandwidth)
}

func sweepCurves(r *suite.Report, title, yLabel string, median, p99 column) (figure, error) {
	var sizes []string
	first, second := curve{name: "median"}, curve{name: "p99"}
	for _, row := range r.Rows {
		sizes = append(sizes, bench.FormatSize(row.Size))
		first.values, second.values = append(first.values, median.value(row)), append(second.values, p99.value(row))
	}
	return curves(title, "Message size", yLabel, sizes, first, second)
}

func latencyPlot(r *suite.Report) (figure, error) {
	f, err := sweepCurves(r, "Lower is better", "Half a round trip (µs)", latencyColumns[1], latencyColumns[2])
	if err == nil {
		LogScale(&f.Y)
	}
	return f, err
}

func bandwidthPlot(r *suite.Report) (figure, error) {
	f, err := sweepCurves(r, "Higher is better", "Bandwidth (MB/s)", medianBandwidth, p99Bandwidth)
	if err == nil {
		f.Y.Min, f.Y.Max = 0, math.Max(1.15*f.Y.Max, 1) // room for the legend
	}
	return f, err
}
