package view

import (
	"fmt"
	"io"
	"strings"

	"github.com/tryst/tryst/bench/suite"
)

// WriteBenchstat writes the report in the format of "go test -bench", with
// medians as ns/op. A run gives one line per result: benchstat's statistics
// need independent runs, which the samples of one run are not.
func WriteBenchstat(w io.Writer, r *suite.Report) error {
	var text strings.Builder
	o := r.Options
	fmt.Fprintf(&text, "goos: linux\ngoarch: %s\npkg: tryst\ntransport: %s\nprotocol: %s\nbuffers: %s\ndata: %s\n",
		r.Arch, r.Ranks[0].Transport, r.Protocol, buffers(o.Method), data(o.Method))
	if r.Check {
		text.WriteString("check: on\n")
	}

	name := "Benchmark" + strings.ToUpper(r.Benchmark[:1]) + strings.ReplaceAll(r.Benchmark[1:], "-", "_")
	if len(r.Ranks) > 2 {
		name += fmt.Sprintf("/ranks=%d", len(r.Ranks))
	}
	if o.Window > 0 {
		name += fmt.Sprintf("/window=%d", o.Window)
	}
	if o.Goroutines > 0 {
		name += fmt.Sprintf("/goroutines=%d", o.Goroutines)
	}
	for _, t := range r.Timings() {
		fmt.Fprintf(&text, "%s%s\t%d\t%.2f ns/op\t%.2f p99-ns/op", name, t.Name(), t.Samples, 1e3*t.Median, 1e3*t.P99)
		if len(r.Rows)+len(r.Loads) > 0 {
			fmt.Fprintf(&text, "\t%.2f MB/s", t.Bandwidth)
		}
		text.WriteString("\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}
