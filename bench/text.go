package bench

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A view is how a benchmark's results are shown to people.
type view struct {
	header func(*Report) (lines []string, short string)    // short is for a plot's title
	table  func(*Report) (notes []string, rows [][]string) // the first row has the headings
	footer func(*Report) []string                          // may be nil
	plot   func(*Report) (figure, error)
}

var (
	latencyView   = view{pairsHeader, latencyTable, nil, latencyPlot}
	threadedView  = view{pairsHeader, threadedTable, nil, latencyPlot}
	bandwidthView = view{pairsHeader, bandwidthTable, nil, bandwidthPlot}
	rateView      = view{pairsHeader, rateTable, nil, bandwidthPlot}
	overlapView   = view{pairsHeader, overlapTable, nil, overlapPlot}
	scenariosView = view{pairsHeader, scenariosTable, nil, heatMap}
)

// WriteText writes a table for people. Every line but the results starts with "#".
func (b Benchmark) WriteText(w io.Writer, r *Report) error {
	notes, rows := b.view.table(r)
	header, _ := b.view.header(r)
	if r.Check {
		header = append(header, "TRYST_CHECK is on, which slows every call. Turn it off to measure speed.")
	}
	var text strings.Builder
	for _, line := range slices.Concat([]string{"tryst bench " + b.Name + ": " + b.Short}, header, notes) {
		text.WriteString("# " + line + "\n")
	}
	rows[0][0] = "# " + rows[0][0]
	text.WriteString(Align(rows))
	if b.view.footer != nil {
		text.WriteString(strings.Join(b.view.footer(r), "\n") + "\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func pairsHeader(r *Report) (lines []string, short string) {
	for i, rank := range r.Ranks {
		lines = append(lines, fmt.Sprintf("Rank %d: host %s, CPUs %s, GOMAXPROCS %d; to rank %d by %s (%s)",
			i, rank.Host, rank.CPUs, rank.GOMAXPROCS, rank.Partner, rank.Transport, rank.Device))
	}
	o := r.Options
	line, short := "Protocol: "+r.Protocol, r.Ranks[0].Transport+"; protocol: "+r.Protocol
	if o.Sizes.Max > 0 {
		line += "; buffers: " + o.buffers() + "; data: " + o.data()
		short += "; " + o.buffers() + "; " + o.data()
	}
	if o.Window > 0 {
		line += fmt.Sprintf("; window: %d", o.Window)
	}
	if o.Goroutines > 0 {
		line += fmt.Sprintf("; goroutines: %d", o.Goroutines)
	}
	return append(lines, line+"; "+r.Go+" "+r.Arch), short
}

func (m Method) buffers() string {
	if m.Alloc {
		return "Alloc"
	}
	return "slices"
}

func (m Method) data() string {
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

// A column is a heading and how to fill it.
type column struct {
	heading string
	format  string
	value   func(Row) float64
}

// sweepTable puts columns between those that every sweep has.
func sweepTable(r *Report, columns ...column) [][]string {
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
			strconv.Itoa(row.Time.Samples), strconv.Itoa(row.Batch), row.Protocol(), shares(row.Moved)))
	}
	return rows
}

const (
	latencyNote   = "A sample is the mean of a batch of round trips, halved. Median, P99 and spread are over samples."
	bandwidthNote = "MB is 10^6 bytes. A sample is a batch of windows; 99% of samples are faster than P99."
)

var (
	latencyColumns = []column{
		{"Avg Latency(us)", "%.3f", func(r Row) float64 { return r.Time.Mean }},
		{"Median(us)", "%.3f", func(r Row) float64 { return r.Time.Median }},
		{"P99(us)", "%.3f", func(r Row) float64 { return r.Time.P99 }},
	}
	rateColumn      = column{"Messages/s", "%.0f", func(r Row) float64 { return r.Rate }}
	medianBandwidth = column{"Median(MB/s)", "%.2f", func(r Row) float64 { return r.bandwidthAt(r.Time.Median) }}
	p99Bandwidth    = column{"P99(MB/s)", "%.2f", func(r Row) float64 { return r.bandwidthAt(r.Time.P99) }}
)

func meanBandwidth(r Row) float64 { return r.Bandwidth }

// bandwidthAt is the total if every message took that many microseconds.
func (r Row) bandwidthAt(micros float64) float64 { return r.Bandwidth * r.Time.Mean / micros }

func latencyTable(r *Report) ([]string, [][]string) {
	return []string{latencyNote}, sweepTable(r, latencyColumns...)
}

func threadedTable(r *Report) ([]string, [][]string) {
	return []string{latencyNote, "Latency is that of one goroutine; Messages/s is the total of all, in both directions."},
		sweepTable(r, slices.Concat(latencyColumns, []column{rateColumn})...)
}

func bandwidthTable(r *Report) ([]string, [][]string) {
	return []string{bandwidthNote}, sweepTable(r, column{"Bandwidth (MB/s)", "%.2f", meanBandwidth}, medianBandwidth, p99Bandwidth)
}

func rateTable(r *Report) ([]string, [][]string) {
	return []string{bandwidthNote, fmt.Sprintf("Figures are totals over all pairs: %d.", len(r.Ranks)/2)},
		sweepTable(r, column{"MB/s", "%.2f", meanBandwidth}, rateColumn, medianBandwidth, p99Bandwidth)
}

func overlapTable(r *Report) ([]string, [][]string) {
	rows := [][]string{{
		"Size", "Transfer(us)", "P99(us)", "Spread(%)", "Send exposed(us)", "Send overlap(%)",
		"Recv exposed(us)", "Recv overlap(%)", "Send protocol", "Recv protocol",
	}}
	for _, o := range r.Overlaps {
		rows = append(rows, strings.Fields(fmt.Sprintf("%d %.2f %.2f %.1f %.2f %.1f %.2f %.1f %s %s",
			o.Size, o.Transfer.Median, o.Transfer.P99, o.Transfer.Spread, o.Send.Exposed.Median, o.Send.Percent,
			o.Recv.Exposed.Median, o.Recv.Percent, o.Send.Protocol(), o.Recv.Protocol())))
	}
	return []string{
		"Transfer: both sides block. Exposed: what a side still pays if it computes between starting and waiting.",
		"Times are medians over single messages.",
	}, rows
}

func scenariosTable(r *Report) ([]string, [][]string) {
	notes := []string{
		"Under each protocol: the sender's + the receiver's time inside calls (us, medians over single messages).",
		"Best and Auto(%) go by the median of both sides' sum; ! marks auto over 10% and 1 us behind.",
		"Settle: messages that auto sent, after the pattern before, until it kept to its choice.",
	}
	headings := []string{"Pattern", "Size"}
	for _, trial := range r.Cells[0].trials() {
		headings = append(headings, trial.Setting)
	}
	rows := [][]string{append(headings, "Best", "Auto(%)", "Spread(%)", "Settle", "Auto chose")}
	for _, p := range patterns {
		notes = append(notes, fmt.Sprintf("  %-14s%s", p.Name, p.Story))
	}
	for _, cell := range r.cellsByPattern() {
		row := []string{cell.Pattern, strconv.Itoa(cell.Size)}
		for _, trial := range cell.trials() {
			row = append(row, FormatMicros(trial.Send.Median)+"+"+FormatMicros(trial.Recv.Median))
		}
		distance, settle := fmt.Sprintf("%+.0f", cell.Distance), strconv.Itoa(cell.Settle)
		if !cell.AutoIsClose() {
			distance += "!"
		}
		if cell.Settle == SettleLimit {
			settle = ">" + strconv.Itoa(SettleLimit-settleRun)
		}
		rows = append(rows, append(row, cell.Best, distance, fmt.Sprintf("%.0f", cell.Auto.Total.Spread), settle, cell.Auto.Protocol()))
	}
	return notes, rows
}

func (c Cell) trials() []Trial { return append(slices.Clone(c.Forced), c.Auto) }

func (r *Report) cellsByPattern() []Cell {
	var cells []Cell
	for _, p := range patterns {
		for _, cell := range r.Cells {
			if cell.Pattern == p.Name {
				cells = append(cells, cell)
			}
		}
	}
	return cells
}

// FormatMicros writes a time with about three digits, and never an exponent.
func FormatMicros(micros float64) string {
	decimals := 0
	for limit := 100.0; micros < limit && decimals < 3; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(micros, 'f', decimals, 64)
}
