package tune

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/montanaflynn/stats"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/rendezvous"
)

// A wrong entry costs more than a right one gains over the selector, so each rule here leans
// towards making none.
const (
	// clearGain is the part of the waiting that a protocol must save, to get a message's vote or an entry.
	clearGain = 0.2
	// The model is not believed about a message whose waiting it has missed by the factor misfit.
	misfit = 2
	// An entry needs leastVotes messages, of which the part majority vote for it.
	leastVotes = 10
	majority   = 0.8
	// tolerance is the part by which two predictions may differ and still be a tie.
	tolerance = 0.05
	// An entry must save this part of the time over which it holds, and this many standard errors.
	leastGain, leastErrors = 0.02, 3
)

// A run is successive sampled ends of one place and rank, and the protocol for them.
type run struct {
	ends     []*end
	protocol rendezvous.Protocol
}

func newProfile(ranks []*rank, s sample) profile.Profile {
	// A place is an entry with only its File, Line, Sends and Class.
	place := func(s stream) profile.Entry {
		site := s.rank.Sites[s.site]
		return profile.Entry{File: site.File, Line: site.Line, Sends: s.sends, Class: s.class}
	}
	voters := map[profile.Entry]map[int][]*end{}
	enlist := func(s stream, ends ...*end) {
		if voters[place(s)] == nil {
			voters[place(s)] = map[int][]*end{}
		}
		byRank := voters[place(s)]
		byRank[s.rank.Rank.Rank] = append(byRank[s.rank.Rank.Rank], ends...)
	}
	for _, r := range ranks {
		for _, s := range r.Streams {
			enlist(stream{r, s.Site, s.Peer, s.Class, s.Sends})
		}
	}
	for _, p := range s.pairs {
		if !p.disturbed && !p.blurred {
			enlist(p.send.stream(), &p.send)
			enlist(p.receive.stream(), &p.receive)
		}
	}

	var all []run
	for _, byRank := range voters {
		for _, ends := range byRank {
			slices.SortStableFunc(ends, func(a, b *end) int { return cmp.Compare(a.Index, b.Index) })
			all = append(all, findRuns(ends)...)
		}
	}
	chosen := agree(slices.DeleteFunc(all, func(r run) bool { return !r.pays() }))

	p := profile.Profile{Build: ranks[0].Build, Machine: ranks[0].Machine, Ranks: ranks[0].Size}
	for place, byRank := range voters {
		plans := map[int][]profile.Entry{}
		for rank, ends := range byRank {
			plans[rank] = plan(place, ends, chosen)
		}
		p.Entries = append(p.Entries, merge(place, plans, len(ranks) == p.Ranks)...)
	}
	slices.SortFunc(p.Entries, func(a, b profile.Entry) int {
		if a.File == b.File && a.Line == b.Line && a.Sends != b.Sends {
			if a.Sends {
				return -1
			}
			return 1
		}
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Class-b.Class, a.Rank-b.Rank, a.From-b.From)
	})
	return p
}

// vote returns the protocol that ran unless another is clearly better. It is rendezvous.Auto in doubt,
// and for a size that the selector may send eagerly, which no entry can ask for.
func (p *pair) vote() rendezvous.Protocol {
	if p.send.Size <= p.send.link().EagerLimit || p.send.Protocol <= rendezvous.Eager {
		return rendezvous.Auto
	}
	least := p.predicted(rendezvous.Auto)
	for _, protocol := range Alternatives {
		least = min(least, p.predicted(protocol))
	}
	if least < times(p.predicted(rendezvous.Auto), 1-clearGain) {
		if max(p.measured(), p.predicted(rendezvous.Auto)) > misfit*min(p.measured(), p.predicted(rendezvous.Auto)) {
			return rendezvous.Auto
		}
		for _, protocol := range Alternatives {
			if p.predicted(protocol) <= times(least, 1+tolerance) && p.allows(protocol) {
				return protocol
			}
		}
	}
	return p.send.Protocol
}

// allows reports whether the engine heeds an entry: it never has a blocking Send wait for its receiver.
func (p *pair) allows(protocol rendezvous.Protocol) bool {
	return protocol != rendezvous.SenderGet || p.sync() || p.send.Wait > p.send.Start
}

// holds reports whether enough vote for the run's protocol, and the others lose no more than they gain.
func (r run) holds() bool {
	var votes int
	var with, without time.Duration
	for _, e := range r.ends {
		if e.pair.vote() == r.protocol {
			votes++
		}
		with, without = with+e.pair.predicted(r.protocol), without+e.pair.predicted(rendezvous.Auto)
	}
	return votes >= leastVotes && float64(votes) >= majority*float64(len(r.ends)) && with <= times(without, 1+tolerance)
}

// pays reports whether the run's protocol clearly beats those that ran. An entry that only repeats
// the selector's choice gains nothing, and keeps the selector from answering to each message.
func (r run) pays() bool {
	var gains []float64
	var senders, receivers, predicted, measured time.Duration
	for _, e := range r.ends {
		p := e.pair
		senders += p.send.predicted[rendezvous.Auto] - p.send.predicted[r.protocol]
		receivers += p.receive.predicted[rendezvous.Auto] - p.receive.predicted[r.protocol]
		predicted, measured = predicted+p.predicted(rendezvous.Auto), measured+p.measured()
		gains = append(gains, float64(p.predicted(rendezvous.Auto)-p.predicted(r.protocol)))
	}
	first, last, gain := r.ends[0], r.ends[len(r.ends)-1], senders+receivers
	count := float64(len(gains))
	deviation, _ := stats.StandardDeviationSample(gains)                            // which fails only on none
	stretch := times(last.End-first.Start, count/float64(last.Index-first.Index+1)) // the sample's part of it
	noise := max(times(predicted, clearGain), (measured - predicted).Abs(), times(stretch, leastGain),
		time.Duration(leastErrors*deviation*math.Sqrt(count)))
	// Either side may be the one that the job waits for, so neither may pay for the other's gain.
	return gain > noise && min(senders, receivers) >= -times(gain, tolerance)
}

// findRuns returns the runs that hold. One ends where two messages in a row vote otherwise, but
// takes in a few that do if it then reaches a like run, or the first or last message.
func findRuns(ends []*end) (runs []run) {
	lastFrom, lastTo := 0, 0
	for from, to := 0, 0; from < len(ends); from = to {
		protocol := ends[from].pair.vote()
		to = from + 1
		for i := to; i < min(to+2, len(ends)); i++ {
			if ends[i].pair.vote() == protocol {
				to = i + 1
			}
		}
		if protocol == rendezvous.Auto || !(run{ends[from:to], protocol}).holds() {
			continue
		}
		if len(ends)-to < leastVotes && (run{ends[from:], protocol}).holds() {
			to = len(ends)
		}
		last := len(runs) - 1
		if from-lastTo < leastVotes && (last < 0 || runs[last].protocol == protocol) && (run{ends[lastFrom:to], protocol}).holds() {
			from, runs = lastFrom, runs[:max(last, 0)]
		}
		runs, lastFrom, lastTo = append(runs, run{ends[from:to], protocol}), from, to
	}
	return runs
}

// agree drops runs until the other ends of each have the same protocol, and returns that of every end.
// Dropping a run may drop its partners, and so on along a pipeline, but each is dropped only once.
func agree(runs []run) map[*end]rendezvous.Protocol {
	chosen, runOf := map[*end]rendezvous.Protocol{}, map[*end]int{}
	for i, r := range runs {
		for _, e := range r.ends {
			chosen[e], runOf[e] = r.protocol, i
		}
	}
	agreed := make([]int, len(runs)) // how many of a run's other ends have its protocol
	holds := func(i int) bool { return float64(agreed[i]) >= majority*float64(len(runs[i].ends)) }
	var dropped []run
	for i, r := range runs {
		for _, e := range r.ends {
			if chosen[e.other] == r.protocol {
				agreed[i]++
			}
		}
		if !holds(i) {
			dropped = append(dropped, r)
		}
	}
	for len(dropped) > 0 {
		r := dropped[len(dropped)-1]
		dropped = dropped[:len(dropped)-1]
		for _, e := range r.ends {
			delete(chosen, e)
			if i := runOf[e.other]; chosen[e.other] == r.protocol && holds(i) {
				agreed[i]--
				if !holds(i) {
					dropped = append(dropped, runs[i])
				}
			}
		}
	}
	return chosen
}

// plan returns one rank's entries for a place. The calls between two runs are left to the selector.
func plan(place profile.Entry, ends []*end, chosen map[*end]rendezvous.Protocol) (entries []profile.Entry) {
	add := func(e profile.Entry) {
		if last := len(entries) - 1; last >= 0 && entries[last].From >= e.From {
			e.From, entries = entries[last].From, entries[:last]
		}
		entries = append(entries, e)
	}
	for from, to := 0, 0; from < len(ends); from = to {
		e := place
		e.Protocol = chosen[ends[from]]
		for to < len(ends) && chosen[ends[to]] == e.Protocol {
			to++
		}
		if e.Protocol == rendezvous.Auto {
			continue
		}
		if from > 0 {
			e.From = ends[from].Index
		}
		e.SenderAway = median(ends[from:to], func(p *pair) time.Duration { return max(p.send.Wait-p.send.Posted, 0) })
		e.ReceiverAway = median(ends[from:to], func(p *pair) time.Duration { return max(p.receive.Wait-p.receive.Posted, 0) })
		e.ReceiverLate = median(ends[from:to], func(p *pair) time.Duration { return p.receive.Start - p.send.Start })
		if add(e); to < len(ends) {
			rest := place
			rest.From = ends[to-1].Index + 1
			add(rest)
		}
	}
	return entries
}

func median(ends []*end, of func(*pair) time.Duration) time.Duration {
	values := make([]time.Duration, len(ends))
	for i, e := range ends {
		values[i] = of(e.pair)
	}
	slices.Sort(values)
	return values[len(values)/2].Round(time.Microsecond)
}

// merge writes a plan once if most ranks that use the place have it. That would also
// reach ranks of which nothing is known, so it takes the traces of all.
func merge(place profile.Entry, plans map[int][]profile.Entry, complete bool) (entries []profile.Entry) {
	alike := func(a, b []profile.Entry) bool {
		return slices.EqualFunc(a, b, func(a, b profile.Entry) bool { return a.From == b.From && a.Protocol == b.Protocol })
	}
	add := func(rank int, plan []profile.Entry) {
		for _, e := range plan {
			e.Rank = rank
			entries = append(entries, e)
		}
	}
	ranks := slices.Sorted(maps.Keys(plans))
	// Boyer and Moore's vote finds, in one pass, the only plan that can have a majority.
	var leader, common []profile.Entry
	lead := 0
	for _, rank := range ranks {
		switch {
		case lead == 0:
			leader, lead = plans[rank], 1
		case alike(leader, plans[rank]):
			lead++
		default:
			lead--
		}
	}
	follows := func(rank int) bool { return alike(leader, plans[rank]) }
	if others := slices.DeleteFunc(slices.Clone(ranks), follows); complete && 2*len(others) < len(ranks) {
		common, ranks = plans[ranks[slices.IndexFunc(ranks, follows)]], others
	}
	add(profile.EveryRank, common)
	for _, rank := range ranks {
		if own := plans[rank]; len(common) > 0 && (len(own) == 0 || own[0].From > 0) {
			add(rank, []profile.Entry{place})
		}
		add(rank, plans[rank])
	}
	return entries
}
