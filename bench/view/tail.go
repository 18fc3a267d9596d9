package view

import (
	"fmt"
	"math"
	"strings"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
)

var (
	tailView       = view{pairsHeader, tailTable, tailFooter, tailPlot}
	congestionView = view{pairsHeader, congestionTable, congestionFooter, congestionPlot}
)

const tailNote = "Times are whole round trips, each timed by itself, with one reading of the clock in it."

var tailHeadings = []string{"Median(us)", "P99(us)", "P99.9(us)", "Max(us)", "Round trips"}

func tailCells(t bench.Tail) []string {
	return strings.Fields(fmt.Sprintf("%.3f %.3f %.3f %.3f %d", t.Time.Median, t.Time.P99, t.P999, t.Max, t.Time.Samples))
}

func tailTable(r *suite.Report) ([]string, [][]string) {
	rows := [][]string{append([]string{"Size"}, tailHeadings...)}
	for _, t := range r.Tails {
		rows = append(rows, append([]string{fmt.Sprint(t.Size)}, tailCells(t)...))
	}
	return []string{tailNote}, rows
}

func tailFooter(r *suite.Report) (lines []string) {
	for _, t := range r.Tails {
		lines = append(lines, histogram(bench.FormatSize(t.Size), t)...)
	}
	return lines
}

// histogram has bars that grow with the logarithm of the count, or the tail would not show.
func histogram(title string, t bench.Tail) []string {
	const marksPerDecade = 6
	lines := []string{"# Round trips of " + title + "; the bars are logarithmic"}
	for _, bin := range t.Histogram {
		bar := ""
		if bin.Count > 0 {
			bar = strings.Repeat("*", 1+int(marksPerDecade*math.Log10(float64(bin.Count))))
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("# %9s to %9s us %11d %s", bench.FormatFigure(bin.Below/2), bench.FormatFigure(bin.Below), bin.Count, bar)))
	}
	return lines
}

func tailPlot(r *suite.Report) (figure, error) {
	first, last := r.Tails[0], r.Tails[len(r.Tails)-1]
	if len(r.Tails) == 1 {
		return histogramPlot([]string{bench.FormatSize(first.Size)}, first)
	}
	return histogramPlot([]string{bench.FormatSize(first.Size), bench.FormatSize(last.Size)}, first, last)
}

// histogramPlot draws one or two histograms over the bins of both.
func histogramPlot(names []string, tails ...bench.Tail) (figure, error) {
	least, most := math.Inf(1), 0.0
	for _, t := range tails {
		least, most = min(least, t.Histogram[0].Below), max(most, t.Histogram[len(t.Histogram)-1].Below)
	}
	index := func(below float64) int { return int(math.Round(math.Log2(below / least))) }
	steps := make([]string, index(most)+1)
	for i := range steps {
		steps[i] = bench.FormatFigure(math.Ldexp(least, i))
	}
	var all []curve
	for i, t := range tails {
		c := curve{names[i], make([]float64, len(steps))}
		for _, bin := range t.Histogram {
			c.values[index(bin.Below)] = math.Log10(1 + float64(bin.Count))
		}
		all = append(all, c)
	}
	f, err := curves("Further left is better", "Round trips that took up to this long, and over half of it (µs)", "Count (log10)", steps, all...)
	if err == nil {
		f.Y.Min, f.Y.Max = 0, 1.2*f.Y.Max // room for the legend
	}
	return f, err
}

func congestionTable(r *suite.Report) ([]string, [][]string) {
	rows := [][]string{append([]string{"Size", "Network", "Load(MB/s)"}, tailHeadings...)}
	notes := []string{tailNote, fmt.Sprintf("Rank 0 and rank %d are measured twice: while the other pairs sleep, and while they stream %s both ways.",
		r.Ranks[0].Partner, bench.FormatSize(r.Options.LoadSize))}
	for _, c := range r.Congestion {
		size := fmt.Sprint(c.Quiet.Size)
		rows = append(rows, append([]string{size, "quiet", "0"}, tailCells(c.Quiet)...),
			append([]string{size, "loaded", bench.FormatFigure(c.Load)}, tailCells(c.Loaded)...))
	}
	return notes, rows
}

func congestionFooter(r *suite.Report) (lines []string) {
	for _, c := range r.Congestion {
		size := bench.FormatSize(c.Quiet.Size)
		lines = append(lines, fmt.Sprintf("# At %s the load multiplies the median by %.2f, and P99 by %.2f.",
			size, c.Loaded.Time.Median/c.Quiet.Time.Median, c.Loaded.Time.P99/c.Quiet.Time.P99))
		lines = append(lines, histogram(size+" under the load", c.Loaded)...)
	}
	return lines
}

func congestionPlot(r *suite.Report) (figure, error) {
	c := r.Congestion[0]
	size := bench.FormatSize(c.Quiet.Size)
	return histogramPlot([]string{size + ", quiet", size + ", under the load"}, c.Quiet, c.Loaded)
}
