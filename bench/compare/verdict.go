package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tryst/tryst/bench"
)

// A standing compares tryst with the best of some peers, on one row.
type standing struct {
	peer   *contender // nil if tryst or every peer failed
	time   float64    // the peer's
	ratios []float64  // our time over the peer's, round by round
	target float64
}

func median(values []float64) float64 { return bench.Summarize(values).Median }

// finished reports whether who has measured r in every round.
func (c *comparison) finished(r *row, who *contender) bool { return len(r.times[who]) == c.roundsOf(r) }

// standings compares with the peers as installed, and with the tuned ones too.
// The best peer is that with the least median over all rounds: the least of each
// round would pit tryst against the luck of several libraries together.
func (c *comparison) standings(r *row) [2]standing {
	ours, peers := c.contenders[r.arena][0], c.contenders[r.arena][1:]
	both := [2]standing{{target: r.installed}, {target: r.tuned}}
	for i := range both {
		s := &both[i]
		for _, peer := range peers {
			eligible := !peer.isBaseline && c.finished(r, ours) && c.finished(r, peer) && (i == 1 || !peer.tuned)
			if time := median(r.times[peer]); eligible && (s.peer == nil || time < s.time) {
				s.peer, s.time = peer, time
			}
		}
		s.ratios = r.ratios(ours, s.peer)
	}
	return both
}

// ratios divides our times by another contender's, round by round.
func (r *row) ratios(ours, other *contender) (ratios []float64) {
	for round, time := range r.times[other] {
		ratios = append(ratios, r.times[ours][round]/time)
	}
	return ratios
}

const (
	met        = "met"
	missed     = "MISSED"
	incomplete = "INCOMPLETE"
)

// verdict is never "met" if a peer failed, since that one might have been the best.
func (c *comparison) verdict(r *row) string {
	verdict := met
	if r.targets == (targets{}) {
		verdict = "-"
	}
	if slices.ContainsFunc(c.entrants(r), func(who *contender) bool { return !c.finished(r, who) }) {
		verdict = incomplete
	}
	for _, s := range c.standings(r) {
		if s.peer == nil {
			verdict = incomplete
		} else if s.target > 0 && median(s.ratios) > s.target {
			return missed
		}
	}
	return verdict
}

// lines returns one row for each name: of a row's two placements, the worse.
func (c *comparison) lines() (lines []*row) {
	for _, r := range c.table {
		if last := len(lines) - 1; last < 0 || lines[last].name != r.name {
			lines = append(lines, r)
		} else if c.worse(r, lines[last]) {
			lines[last] = r
		}
	}
	return lines
}

// worse goes by the verdicts, and then by the ratio that is highest for its target.
func (c *comparison) worse(a, b *row) bool {
	severity := func(r *row) int { return slices.Index([]string{incomplete, missed}, c.verdict(r)) }
	excess := func(r *row) (most float64) {
		for _, s := range c.standings(r) {
			if s.peer != nil && s.target > 0 {
				most = max(most, median(s.ratios)/s.target)
			}
		}
		return most
	}
	return cmp.Or(cmp.Compare(severity(a), severity(b)), cmp.Compare(excess(a), excess(b))) > 0
}

// label adds the placement to the name of a row that has a choice.
func (r *row) label() string {
	if r.kernel == nil {
		return r.name
	}
	return r.name + " (" + r.arena.placement() + ")"
}

// withRange writes the median of values, and their range if there are several.
func withRange(values []float64) string {
	if len(values) == 1 {
		return fmt.Sprintf("%.3g", values[0])
	}
	return fmt.Sprintf("%.2f (%.2f–%.2f)", median(values), slices.Min(values), slices.Max(values))
}
