package tune

import (
	"cmp"
	"slices"
	"sort"

	"github.com/tryst/tryst/internal/trace"
)

// A stream names a trace.Stream.
type stream struct {
	rank              *rank
	site, peer, class int
	sends             bool
}

func (e *end) stream() stream { return stream{e.rank, e.Site, e.Peer, e.Class, e.Sends} }

// A tally is a Site in the making.
type tally struct {
	Site
	ends []*end
	// explained is the sample, scaled up to the phases that have a part in it.
	explained Waiting
}

// addSites scales the sample to the exact totals: first within each phase, and then from the
// phases that have a sample to all those of the site.
func (a *Analysis) addSites(ranks []*rank, s sample) {
	sampled := map[stream][]*end{}
	for _, p := range s.pairs {
		for _, e := range p.ends() {
			sampled[e.stream()] = append(sampled[e.stream()], e)
		}
	}
	var tallies []*tally
	named := map[Site]*tally{}
	tallyOf := func(s stream) *tally {
		name := Site{Site: s.rank.Sites[s.site], Sends: s.sends, Class: s.class}
		if named[name] == nil {
			named[name] = &tally{Site: name}
			tallies = append(tallies, named[name])
		}
		return named[name]
	}
	for _, r := range ranks {
		for _, s := range r.Streams {
			key := stream{r, s.Site, s.Peer, s.Class, s.Sends}
			tallyOf(key).addStream(s.Phases, sampled[key])
		}
	}
	for _, p := range s.pairs {
		for _, e := range p.ends() {
			t := tallyOf(e.stream())
			t.ends = append(t.ends, e)
		}
	}
	slices.SortStableFunc(tallies, func(a, b *tally) int { return cmp.Compare(b.Waiting.Measured, a.Waiting.Measured) })
	for i, t := range tallies {
		t.finish(i)
		a.Sites = append(a.Sites, t.Site)
		a.Waiting.add(t.Waiting, 1)
	}
}

func (t *tally) addStream(phases []trace.Phase, sampled []*end) {
	if len(phases) == 0 {
		return
	}
	byPhase := make([][]*end, len(phases))
	for _, e := range sampled {
		i := max(sort.Search(len(phases), func(i int) bool { return phases[i].First > e.Index })-1, 0)
		byPhase[i] = append(byPhase[i], e)
	}
	for i, phase := range phases {
		t.Count, t.Bytes, t.Waiting.Measured = t.Count+phase.Count, t.Bytes+phase.Bytes, t.Waiting.Measured+phase.InCalls
		for protocol, n := range phase.Protocols {
			t.Protocols[protocol] += n
		}
		var sum Waiting
		for _, e := range byPhase[i] {
			e.weight = float64(phase.Count) / float64(len(byPhase[i]))
			sum.add(e.waiting, 1)
		}
		if sum.Measured > 0 {
			t.explained.add(sum, float64(phase.InCalls)/float64(sum.Measured))
		}
	}
}

// finish completes the site at index.
func (t *tally) finish(index int) {
	w := Waiting{Unexplained: t.Waiting.Measured}
	if t.explained.Measured > 0 {
		w = Waiting{}
		w.add(t.explained, float64(t.Waiting.Measured)/float64(t.explained.Measured))
	}
	w.Measured = t.Waiting.Measured
	w.Protocol = max(w.Measured-w.LateSender-w.LateReceiver-w.Unexplained, 0)
	t.Waiting, t.Sampled = w, len(t.ends)

	var weights float64
	for _, e := range t.ends {
		e.site, weights = index, weights+e.weight
	}
	for _, e := range t.ends {
		if weights > 0 {
			t.Orders[e.pair.order] += e.weight / weights
		}
	}
}

func (w *Waiting) add(more Waiting, factor float64) {
	w.Measured += times(more.Measured, factor)
	w.LateSender += times(more.LateSender, factor)
	w.LateReceiver += times(more.LateReceiver, factor)
	w.Protocol += times(more.Protocol, factor)
	w.Unexplained += times(more.Unexplained, factor)
	w.Descheduled += times(more.Descheduled, factor)
	w.Interrupted += times(more.Interrupted, factor)
}
