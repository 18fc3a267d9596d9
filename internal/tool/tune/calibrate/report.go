package calibrate

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/tryst/tryst/bench"
)

// Format rises when a field of Report changes its meaning or goes away.
const Format = 1

// A Report has the transports that were tried.
type Report struct {
	Format     int         `json:"format"`
	Transports []Transport `json:"transports"`
}

// WriteJSON writes r as one JSON object.
func (r Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// WriteText writes each transport's costs and choices as tables.
func (r Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, t := range r.Transports {
		if i > 0 {
			fmt.Fprintln(table)
		}
		if t.Problem != "" {
			fmt.Fprintf(table, "%s: not measured: %s\n", t.Name, t.Problem)
			continue
		}
		fmt.Fprintf(table, "%s: latency %.2f µs\n\n  mover\tset-up µs\tGB/s\n", t.Name, t.Latency.Seconds()*1e6)
		for _, l := range t.Lines {
			fmt.Fprintf(table, "  %s\t%.2f\t%.3g\n", l.Mover, l.Setup.Seconds()*1e6, l.Rate)
		}
		fmt.Fprint(table, "\n  arrival order")
		for _, size := range sizes {
			fmt.Fprint(table, "\t", bench.FormatSize(size))
		}
		for row := range slices.Chunk(t.Choices, len(sizes)) {
			fmt.Fprint(table, "\n  ", row[0].Pattern)
			for _, c := range row {
				fmt.Fprint(table, "\t", c.Protocol)
			}
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintln(table)
	for _, p := range bench.Patterns() {
		fmt.Fprintf(table, "%s:\t%s\n", p.Name, p.Story)
	}
	return table.Flush()
}
