package replay

import (
	"cmp"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/trace"
)

const (
	// Worthwhile is the least part of the run that a finding saves.
	Worthwhile = 0.02
	// MaxFindings is the most that a Result has.
	MaxFindings = 5
	// Each change is tried at this many sites, those with the most time in calls.
	maxSitesTried = 8
)

// A Finding is a change to the program, or to the way in which it is run.
type Finding struct {
	// Site is the line that it is about.
	trace.Site
	// Title is a few words for the change. Cause says what costs the time, and Change what to do, in whole sentences.
	Title, Cause, Change string
	// Saves is the part of the run that the change is predicted to save by itself.
	Saves float64
	// Time is that part as a time.
	Time time.Duration
}

// A changer tries changes on the model.
type changer struct {
	*graph
	model  steps
	before time.Duration // It is how long the model's run is.
}

// A change alters a copy of the model. It returns a Finding that lacks its saving, and false if it does not apply.
type change func(s steps) (Finding, bool)

// try returns how long the run is with changed steps. A change that makes ranks wait in a circle saves nothing.
func (c changer) try(changed steps) time.Duration {
	times, sound := changed.play(c.order)
	if !sound {
		return c.before
	}
	return c.figures(times).Run
}

func (c changer) findings(r Result, stalled func(rank int, from, to time.Duration) time.Duration) (found []Finding) {
	changed := c.model.clone()
	consider := func(apply change) {
		f, applies := apply(changed)
		if !applies {
			return
		}
		f.Time = c.before - c.try(changed)
		f.Saves = float64(f.Time) / float64(max(c.before, 1))
		if f.Saves >= Worthwhile {
			found = append(found, f)
		}
		copy(changed, c.model)
	}
	consider(c.evenWork)
	consider(c.joinRounds)
	if r.Unbound && stalled != nil {
		consider(func(s steps) (Finding, bool) { return c.bind(s, stalled) })
	}
	for _, operations := range c.busiestSites() {
		for _, apply := range []func(steps, []*operation) (Finding, bool){c.postEarlier, c.overlapSend, c.useAlloc, c.joinSends} {
			consider(func(s steps) (Finding, bool) { return apply(s, operations) })
		}
	}
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Compare(b.Saves, a.Saves) })
	return found[:min(len(found), MaxFindings)]
}

// busiestSites returns the operations of each site that is worth trying. The time at both ends of a message
// counts for each, since a late receive shows as a long send.
func (c changer) busiestSites() [][]*operation {
	type site struct {
		operations []*operation
		inCalls    time.Duration
	}
	sites := make([]site, len(c.sites))
	for _, o := range c.operations {
		s := &sites[o.Site]
		s.operations = append(s.operations, o)
		for _, end := range []*operation{o, o.other} {
			if end != nil {
				s.inCalls += end.Posted - end.Start + end.End - end.Wait
			}
		}
	}
	slices.SortStableFunc(sites, func(a, b site) int { return cmp.Compare(b.inCalls, a.inCalls) })
	var busiest [][]*operation
	for _, s := range sites[:min(len(sites), maxSitesTried)] {
		if len(s.operations) > 0 {
			busiest = append(busiest, s.operations)
		}
	}
	return busiest
}
