package bench

import (
	"fmt"
	"io"
	"strings"
)

// WriteBenchstat writes the report in the format of "go test -bench", with
// medians as ns/op. A run gives one line per result: benchstat's statistics
// need independent runs, which the samples of one run are not.
func (r *Report) WriteBenchstat(w io.Writer) error {
	var text strings.Builder
	o := r.Options
	fmt.Fprintf(&text, "goos: linux\ngoarch: %s\npkg: tryst\ntransport: %s\nprotocol: %s\nbuffers: %s\ndata: %s\n",
		r.Arch, r.Ranks[0].Transport, r.Protocol, o.buffers(), o.data())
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
	line := func(keys string, size int, s Summary, more string) {
		fmt.Fprintf(&text, "%s%s/size=%d\t%d\t%.2f ns/op\t%.2f p99-ns/op%s\n", name, keys, size, s.Samples, 1e3*s.Median, 1e3*s.P99, more)
	}
	for _, row := range r.Rows {
		line("", row.Size, row.Time, fmt.Sprintf("\t%.2f MB/s", row.Bandwidth))
	}
	for _, row := range r.Collectives {
		line("", row.Size, row.Time, "")
	}
	for _, row := range r.Overlaps {
		line("/time=transfer", row.Size, row.Transfer, "")
		line("/time=send", row.Size, row.Send.Exposed, "")
		line("/time=recv", row.Size, row.Recv.Exposed, "")
	}
	for _, cell := range r.cellsByPattern() {
		for _, trial := range cell.trials() {
			line("/pattern="+cell.Pattern+"/setting="+trial.Setting, cell.Size, trial.Total, "")
		}
	}
	if r.Planned != nil {
		r.Planned.eachResult(line)
	}
	_, err := io.WriteString(w, text.String())
	return err
}
