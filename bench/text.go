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

// FormatFigure writes a time or a rate with about three digits, and never an exponent.
func FormatFigure(x float64) string {
	decimals := 0
	for limit := 100.0; x < limit && decimals < 3; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}
