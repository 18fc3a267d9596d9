package view

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
)

func baselineText(r *suite.Report) string {
	c := r.Baseline
	if c == nil {
		return ""
	}
	text := fmt.Sprintf("# Against the baseline, with a tolerance of %g%% and its own spread. Runs: %d; the table is of the first.\n", c.Tolerance, c.Runs)
	worse := Regressions(r)
	for _, line := range worse {
		text += "# REGRESSED " + line + "\n"
	}
	return text + fmt.Sprintf("# %d of %d results are within the baseline's limits.\n", len(c.Changes)-len(worse), len(c.Changes))
}

// Regressions has a line for each result that is slower than in the baseline, in the unit of the report's table.
func Regressions(r *suite.Report) (lines []string) {
	volumes := map[string]float64{}
	for _, t := range r.Timings() {
		volumes[strings.TrimPrefix(t.Name(), "/")] = t.Volume
	}
	for _, c := range r.Baseline.Regressions() {
		if c.Best == 0 {
			lines = append(lines, resultLabel(c.Name)+": no run has this result")
			continue
		}
		unit, best, baseline, limit := "us", c.Best, c.Baseline, c.Limit
		if volume := volumes[c.Name]; volume > 0 {
			unit, best, baseline, limit = "MB/s", volume/best, volume/baseline, volume/limit
		}
		lines = append(lines, fmt.Sprintf("%s: %s %s at best, %.2f times the baseline's %s; the limit is %s",
			resultLabel(c.Name), bench.FormatFigure(best), unit, best/baseline, bench.FormatFigure(baseline), bench.FormatFigure(limit)))
	}
	return lines
}

// resultLabel puts a name such as "percentile=99/size=8" into words.
func resultLabel(name string) string {
	var words []string
	for part := range strings.SplitSeq(name, "/") {
		key, value, _ := strings.Cut(part, "=")
		switch key {
		case "size":
			size, _ := strconv.Atoi(value)
			if size == 0 { // A barrier has no size.
				continue
			}
			value = "size " + bench.FormatSize(size)
		case "percentile":
			value = "P" + value
		case "load":
			value = map[string]string{"off": "quiet", "on": "loaded"}[value]
		case "job":
			value += " ranks"
		case "time", "priority":
			value += " " + key
		}
		words = append(words, value)
	}
	return cmp.Or(strings.Join(words, ", "), "latency")
}
