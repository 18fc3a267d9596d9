// Package view prints and plots the reports of the benchmarks.
//
// It is a part of the command, not API.
package view

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
)

// A view is how a benchmark's results are shown to people.
type view struct {
	header func(*suite.Report) (lines []string, short string)    // short is for a plot's title
	table  func(*suite.Report) (notes []string, rows [][]string) // the first row has the headings
	footer func(*suite.Report) []string                          // may be nil
	plot   func(*suite.Report) (figure, error)
}

func viewOf(b suite.Benchmark) view {
	switch {
	case b.Kind.Empty():
		return barrierView
	case b.Kind.Collective():
		return collectiveView
	}
	return map[string]view{
		"latency": latencyView, "multi-lat": latencyView, "latency-mt": threadedView, "bw": bandwidthView, "bibw": bandwidthView, "mbw-mr": rateView,
		"tail": tailView, "overlap": overlapView, "scenarios": scenariosView, "planned": plannedView, "channels": channelsView,
		"fabric": fabricView, "incast": incastView, "bisection": bisectionView, "congestion": congestionView, "drift": driftView,
	}[b.Name]
}

// WriteText writes a table for people. Every line but the results starts with "#".
func WriteText(w io.Writer, r *suite.Report) error {
	b := suite.Named(r.Benchmark)
	v := viewOf(b)
	notes, rows := v.table(r)
	header, _ := v.header(r)
	if r.Check {
		header = append(header, "TRYST_CHECK is on, which slows every call. Turn it off to measure speed.")
	}
	var text strings.Builder
	for _, line := range slices.Concat([]string{"tryst bench " + b.Name + ": " + b.Short}, header, notes) {
		text.WriteString("# " + line + "\n")
	}
	rows[0][0] = "# " + rows[0][0]
	text.WriteString(Align(rows))
	if v.footer != nil {
		text.WriteString(strings.Join(v.footer(r), "\n") + "\n")
	}
	text.WriteString(baselineText(r))
	_, err := io.WriteString(w, text.String())
	return err
}

func pairsHeader(r *suite.Report) (lines []string, short string) {
	// A report names a partner for each rank even if the benchmark has no fixed pairs.
	paired := len(r.Loads) == 0 && len(r.Collectives) == 0
	for i, rank := range r.Ranks {
		link := fmt.Sprintf("%s uses %s", rank.Transport, rank.Device)
		if paired {
			link = fmt.Sprintf("to rank %d by %s (%s)", rank.Partner, rank.Transport, rank.Device)
		}
		lines = append(lines, fmt.Sprintf("Rank %d: host %s, CPUs %s, GOMAXPROCS %d; %s", i, rank.Host, rank.CPUs, rank.GOMAXPROCS, link))
	}
	o := r.Options
	line, short := "Protocol: "+r.Protocol, r.Ranks[0].Transport+"; protocol: "+r.Protocol
	if o.Sizes.Max > 0 {
		line += "; buffers: " + buffers(o.Method) + "; data: " + data(o.Method)
		short += "; " + buffers(o.Method) + "; " + data(o.Method)
	}
	if o.Window > 0 {
		line += fmt.Sprintf("; window: %d", o.Window)
	}
	if o.Goroutines > 0 {
		line += fmt.Sprintf("; goroutines: %d", o.Goroutines)
	}
	return append(lines, line+"; "+r.Go+" "+r.Arch), short
}

func buffers(m bench.Method) string {
	if m.Alloc {
		return "Alloc"
	}
	return "slices"
}

func data(m bench.Method) string {
	switch {
	case m.Validate:
		return "newly written and validated"
	case m.Fresh:
		return "newly written"
	}
	return "cached"
}

// Align lays rows out in columns: those that start with a digit or sign in the
// second row to the right, the first and all others to the left.
func Align(rows [][]string) string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for i, cell := range rows[min(1, len(rows)-1)] {
		if numeric := strings.IndexAny(cell, "0123456789>") == 0 || len(cell) > 1 && strings.IndexAny(cell, "+-") == 0; i == 0 || !numeric {
			widths[i] = -widths[i]
		}
	}
	var text strings.Builder
	for _, row := range rows {
		line := ""
		for i, cell := range row {
			line += fmt.Sprintf("%*s  ", widths[i], cell)
		}
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return text.String()
}
