package tune

import (
	"cmp"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/trace"
)

// A Collective is the exact totals of one collective call in the source.
type Collective struct {
	trace.Site
	// Ranks made the call, and Count and InCalls are summed over them.
	Ranks, Count int
	InCalls      time.Duration
	// Least and Most are the ranks that spent the least and the most time in it.
	Least, Most Share
}

// A Share is one rank's time in a Collective.
type Share struct {
	Rank    int
	InCalls time.Duration
}

func (a *Analysis) addCollectives(ranks []*rank) {
	places := map[trace.Site]int{}
	for _, r := range ranks {
		for _, own := range r.Collectives {
			site, share := r.Sites[own.Site], Share{r.Rank.Rank, own.InCalls}
			if _, known := places[site]; !known {
				places[site] = len(a.Collectives)
				a.Collectives = append(a.Collectives, Collective{Site: site, Least: share, Most: share})
			}
			c := &a.Collectives[places[site]]
			c.Ranks, c.Count, c.InCalls = c.Ranks+1, c.Count+own.Count, c.InCalls+own.InCalls
			if share.InCalls < c.Least.InCalls {
				c.Least = share
			}
			if share.InCalls > c.Most.InCalls {
				c.Most = share
			}
		}
	}
	slices.SortStableFunc(a.Collectives, func(a, b Collective) int { return cmp.Compare(b.InCalls, a.InCalls) })
}
