package replay

import (
	"cmp"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/trace"
)

// A Stretch is the part of the critical path that belongs to one site.
type Stretch struct {
	// Site is zero for the start of the ranks, and for their work after the last call.
	trace.Site
	// Work is the time before the site's calls, and InCall the time in them. Waiting for another rank is in
	// neither, since the path then runs on that rank.
	Work, InCall time.Duration
	// Rank is the one that has most of both.
	Rank int

	inLongCollectives time.Duration // It is the part of InCall in collectives that had long messages.
}

// LongCollectives reports whether a worthwhile part of the critical path is in collectives that have long messages.
func (r Result) LongCollectives() bool {
	var sum time.Duration
	for _, s := range r.Path {
		sum += s.inLongCollectives
	}
	return sum > scale(r.Measured.Run, Worthwhile)
}

// criticalPath walks back from the end of the job, always to the moment that came last of those that were needed.
func (g *graph) criticalPath() []Stretch {
	type share struct{ site, rank int }
	path, shares := make([]Stretch, len(g.sites)+1), map[share]time.Duration{}
	m := leaving(slices.MaxFunc(g.ends, func(a, b int) int { return cmp.Compare(g.measured[leaving(a)], g.measured[leaving(b)]) }))
	for range g.measured { // The bound is for clocks that disagree so much as to make a circle.
		before, from := moment(-1), time.Duration(0)
		g.steps.eachBefore(m, func(earlier moment) {
			if before < 0 || g.measured[earlier] > from {
				before, from = earlier, g.measured[earlier]
			}
		})
		c, took := g.calls[m.step()], g.measured[m]-from
		s := &path[c.site+1]
		if m == entering(m.step()) {
			s.Work += took
		} else {
			s.InCall += took
			if len(c.waits) > 0 && c.waits[0].Kind == trace.Joins && c.waits[0].Size > 0 {
				s.inLongCollectives += took
			}
		}
		shares[share{c.site, c.rank}] += took
		if shares[share{c.site, c.rank}] > shares[share{c.site, s.Rank}] {
			s.Rank = c.rank
		}
		if m = before; m < 0 {
			break
		}
	}
	for site := range g.sites {
		path[site+1].Site = g.sites[site]
	}
	path = slices.DeleteFunc(path, func(s Stretch) bool { return s.Work+s.InCall <= 0 })
	slices.SortStableFunc(path, func(a, b Stretch) int { return cmp.Compare(b.Work+b.InCall, a.Work+a.InCall) })
	return path
}
