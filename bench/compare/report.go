package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/view"
)

// A page collects the report as text or as Markdown.
type page struct {
	strings.Builder
	markdown bool
}

func (p *page) list(items ...string) {
	for _, item := range items {
		if p.markdown {
			p.WriteString("- ")
		}
		p.WriteString(item + "\n")
	}
	if len(items) > 0 {
		p.WriteString("\n")
	}
}

func (p *page) verbatim(text string) {
	p.WriteString("    " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    ") + "\n\n")
}

// table writes nothing if there are only headings.
func (p *page) table(rows [][]string) {
	switch {
	case len(rows) == 1:
		return
	case p.markdown:
		for _, row := range slices.Insert(rows, 1, slices.Repeat([]string{"---"}, len(rows[0]))) {
			p.WriteString("| " + strings.Join(row, " | ") + " |\n")
		}
	default:
		p.WriteString(view.Align(rows))
	}
	p.WriteString("\n")
}

func (c *comparison) write(w io.Writer) error {
	p := &page{markdown: c.markdown}
	p.list(c.header()...)
	p.table(c.ratios())
	if c.verbose {
		for _, a := range c.arenas() {
			p.table(c.allTimes(a))
		}
	}
	p.table(c.extraFigures())
	var details []string
	for _, e := range c.extras {
		for _, detail := range e.details {
			details = append(details, e.name+": "+detail)
		}
	}
	p.list(details...)
	if c.verbose && c.grid != nil {
		var grid strings.Builder
		if err := view.WriteText(&grid, c.grid); err != nil {
			return err
		}
		p.verbatim(grid.String())
	}
	for _, failure := range c.failures {
		p.WriteString("FAILED:\n\n")
		p.verbatim(failure)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (c *comparison) header() []string {
	built := []string{fmt.Sprintf("tryst (%s, %s)", runtime.Version(), runtime.GOARCH)}
	for _, lib := range c.libraries {
		built = append(built, lib.name+" "+lib.version)
	}
	if c.baseline != nil {
		built = append(built, "baseline "+c.baselineDir)
	}
	statistic := "median"
	if c.mean {
		statistic = "mean"
	}
	lines := []string{
		strings.Join(built, ", "),
		fmt.Sprintf("Rounds: %d. A measurement is the %s of %s of batches. Times are µs per message, call or run: the median over rounds.", c.rounds, statistic, c.time),
		"A ratio is tryst's time ÷ the peer's in the same round: the median, and the range.",
	}
	if c.only == "" && slices.ContainsFunc(c.table, func(r *row) bool { return r.kernel != nil }) {
		lines = append(lines, "A row that names a placement ran both bound and unbound, and shows the worse.")
	}
	if slices.ContainsFunc(c.table, func(r *row) bool { return r.arena.transport == "rdma" }) {
		lines = append(lines, "The rdma-host rows run on a software adapter. They give the host's share of a message only, never the speed of a network.")
	}
	for _, a := range c.arenas() {
		var places []string
		names := map[string][]string{}
		for _, who := range c.contenders[a] {
			if who.cpus != "" && names[who.cpus] == nil {
				places = append(places, who.cpus)
			}
			names[who.cpus] = append(names[who.cpus], who.name)
		}
		for _, cpus := range places {
			lines = append(lines, fmt.Sprintf("%s, %d ranks on CPUs %s: %s", a.name, a.ranks, cpus, strings.Join(names[cpus], ", ")))
		}
	}
	for _, entry := range os.Environ() {
		for _, prefix := range []string{"TRYST_", "UCX_", "OMPI_MCA_", "MPIR_CVAR_", "GOMAXPROCS=", "GOGC="} {
			if strings.HasPrefix(entry, prefix) && !strings.HasPrefix(entry, "TRYST_SECRET=") {
				lines = append(lines, "Not the defaults: the environment has "+entry)
			}
		}
	}
	return lines
}

func (c *comparison) timeOf(r *row, who *contender) string {
	if !slices.Contains(c.entrants(r), who) {
		return "-"
	}
	if !c.finished(r, who) {
		return "failed"
	}
	return bench.FormatFigure(median(r.times[who]))
}

func (c *comparison) ratios() [][]string {
	rows := [][]string{{"Row", "tryst", "Best as installed", "Time", "Ratio", "Target", "Best, tuned too", "Time", "Ratio", "Target", "Result"}}
	if c.baseline != nil {
		rows[0] = slices.Insert(rows[0], 2, "Baseline", "Ratio")
	}
	for _, r := range c.lines() {
		cells := []string{r.label(), c.timeOf(r, c.contenders[r.arena][0])}
		if c.baseline != nil {
			cells = append(cells, c.baselineCells(r)...)
		}
		for _, s := range c.standings(r) {
			if s.peer == nil {
				cells = append(cells, "-", "-", "-")
			} else {
				cells = append(cells, s.peer.name, bench.FormatFigure(s.time), withRange(s.ratios))
			}
			if s.target > 0 {
				cells = append(cells, fmt.Sprintf("≤ %.3g", s.target))
			} else {
				cells = append(cells, "")
			}
		}
		rows = append(rows, append(cells, c.verdict(r)))
	}
	return rows
}

// baselineCells gives the baseline's time, and ours over it.
func (c *comparison) baselineCells(r *row) []string {
	ours, baseline := c.contenders[r.arena][0], c.contenders[r.arena][1]
	ratio := "-"
	if c.finished(r, ours) && c.finished(r, baseline) {
		ratio = withRange(r.ratios(ours, baseline))
	}
	return []string{c.timeOf(r, baseline), ratio}
}

func (c *comparison) allTimes(a arena) [][]string {
	rows := [][]string{{"Row"}}
	for _, who := range c.contenders[a] {
		rows[0] = append(rows[0], who.name)
	}
	for _, r := range c.table {
		if r.arena == a {
			cells := []string{r.name}
			for _, who := range c.contenders[a] {
				cells = append(cells, c.timeOf(r, who))
			}
			rows = append(rows, cells)
		}
	}
	return rows
}

func (c *comparison) extraFigures() [][]string {
	rows := [][]string{{"Row", "What", "Figure", "Target", "Result"}}
	for _, e := range c.extras {
		figure, target, verdict := "failed", fmt.Sprintf("≤ %g", e.limit), incomplete
		if e.atLeast {
			target = fmt.Sprintf("≥ %g", e.limit)
		}
		if len(e.values) > 0 {
			if figure, verdict = withRange(e.values), missed; e.met() {
				verdict = met
			}
		}
		rows = append(rows, []string{e.name + e.placement, e.what, figure, target, verdict})
	}
	return rows
}
