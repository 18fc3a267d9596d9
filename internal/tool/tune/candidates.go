package tune

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/tool/tune/replay"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/selector"
)

// A Candidate is a send on the critical path, of one size class, for which another protocol may pay.
type Candidate struct {
	Name string
	// Entries are for the send and for the receives that it meets. Their Protocol is rendezvous.Auto.
	Entries []profile.Entry
}

// Profile returns one with these entries for the job.
func (a *Analysis) Profile(entries []profile.Entry) *profile.Profile {
	p := a.heading
	p.Entries = entries
	return &p
}

// addCandidates takes the sends whose protocol costs a worthwhile part of the run, the costliest first.
func (a *Analysis) addCandidates(s sample) {
	bySend := map[int][]*pair{}
	for _, p := range s.pairs {
		l := p.send.link()
		costs := selector.NewCosts(transport.Traits{EagerLimit: l.EagerLimit, Maps: l.Maps, Offloaded: l.Offloaded})
		if p.send.Size > selector.SmallLimit && !costs.AlwaysEager(p.send.Size) {
			bySend[p.send.site] = append(bySend[p.send.site], p)
		}
	}
	onPath := map[profile.Entry]bool{}
	for _, stretch := range a.Replay.Path {
		onPath[profile.Entry{File: stretch.File, Line: stretch.Line}] = true
	}
	ends, lost := map[int][]int{}, map[int]time.Duration{} // by the send's site
	for send, pairs := range bySend {
		sites := map[int]bool{send: true}
		for _, p := range pairs {
			sites[p.receive.site] = true
		}
		critical := len(a.Replay.Path) == 0 // With no path, every site may be on it.
		for i := range sites {
			lost[send] += a.Sites[i].Waiting.Protocol
			critical = critical || onPath[profile.Entry{File: a.Sites[i].File, Line: a.Sites[i].Line}]
		}
		if critical && lost[send] >= times(a.End-a.Start, replay.Worthwhile) {
			ends[send] = slices.Sorted(maps.Keys(sites))
		}
	}
	taken := map[profile.Entry]bool{} // A profile has one entry for a place, which several sends may meet.
	for _, send := range slices.SortedFunc(maps.Keys(ends), func(x, y int) int { return cmp.Or(cmp.Compare(lost[y], lost[x]), x-y) }) {
		site, pairs := a.Sites[send], bySend[send]
		c := Candidate{Name: fmt.Sprintf("%s:%d (%s)", site.File, site.Line, profile.ClassName(site.Class))}
		senderAway := median(pairs, func(p *pair) time.Duration { return max(p.send.Wait-p.send.Posted, 0) })
		receiverAway := median(pairs, func(p *pair) time.Duration { return max(p.receive.Wait-p.receive.Posted, 0) })
		receiverLate := median(pairs, func(p *pair) time.Duration { return p.receive.Start - p.send.Start })
		for _, i := range ends[send] {
			e := profile.Entry{File: a.Sites[i].File, Line: a.Sites[i].Line, Sends: a.Sites[i].Sends, Class: a.Sites[i].Class, Rank: profile.EveryRank}
			if !taken[e] {
				taken[e] = true
				e.SenderAway, e.ReceiverAway, e.ReceiverLate = senderAway, receiverAway, receiverLate
				c.Entries = append(c.Entries, e)
			}
		}
		a.Candidates = append(a.Candidates, c)
	}
}

func median(pairs []*pair, of func(*pair) time.Duration) time.Duration {
	values := make([]time.Duration, len(pairs))
	for i, p := range pairs {
		values[i] = of(p)
	}
	slices.Sort(values)
	return values[len(values)/2].Round(time.Microsecond)
}
