package replay

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

// maxOperations bounds the graph, and with it the time and memory of a replay. The ranks share it evenly.
const maxOperations = 1 << 20

// noSite is the site of the steps that stand for a rank's start and end, and of gates.
const noSite = -1

// An operation is a trace.Operation in the graph. Its Site is an index of graph.sites, and its times
// count from the start of the job.
type operation struct {
	trace.Operation
	rank       int
	post, wait int        // They are the steps that start it and that wait for it.
	other      *operation // It is the other end of a message, or nil.
}

// A call says what a step does.
type call struct {
	rank, site   int
	posts, waits []*operation // A blocking operation is in both.
}

// A graph is a job as it ran. Each rank has a run of steps, from one for its start to one for its end.
// After those of all ranks come the gates of the collectives.
type graph struct {
	ranks      []trace.Rank
	origin     time.Duration // It is the start of the job, on the job's clock.
	sites      []trace.Site
	links      []map[int]trace.Link // They are by rank and peer.
	operations []*operation         // They are by rank, and then in the order of their ends.

	steps    steps // They have no costs.
	calls    []call
	ends     []int           // They are the last step of each rank.
	measured []time.Duration // They are by moment.
	order    []int           // It has the steps in the order in which they were left.

	partial bool
	// concurrent is the most time that any rank has spent in two calls at once.
	concurrent time.Duration
}

func newGraph(ranks []trace.Rank) *graph {
	g := &graph{ranks: ranks, origin: slices.MinFunc(ranks, func(a, b trace.Rank) int { return cmp.Compare(a.Start, b.Start) }).Start}
	// Once one log stops, the others lack the far ends of their messages, so all stop there.
	logs, horizon, sites := make([][]*operation, len(ranks)), time.Duration(math.MaxInt64), map[trace.Site]int{}
	for rank := range ranks {
		var whole bool
		if logs[rank], whole = g.readLog(rank, sites); !whole && len(logs[rank]) > 0 {
			g.partial, horizon = true, min(horizon, logs[rank][len(logs[rank])-1].End)
		}
	}
	for rank, log := range logs {
		g.addRank(rank, slices.DeleteFunc(log, func(o *operation) bool { return o.End > horizon }))
	}
	g.joinMessages()
	g.joinCollectives()
	for i := range g.steps {
		g.order = append(g.order, i)
	}
	slices.SortFunc(g.order, func(a, b int) int { return cmp.Compare(g.measured[leaving(a)], g.measured[leaving(b)]) })
	return g
}

// readLog returns a rank's operations, and whether they are all that it had. It enters their sites in g.sites and in known.
func (g *graph) readLog(rank int, known map[trace.Site]int) (log []*operation, whole bool) {
	r, links := &g.ranks[rank], map[int]trace.Link{}
	for _, l := range r.Links {
		links[l.Peer] = l
	}
	g.links = append(g.links, links)
	var sites []int
	for _, s := range r.Sites {
		if _, ok := known[s]; !ok {
			known[s], g.sites = len(g.sites), append(g.sites, s)
		}
		sites = append(sites, known[s])
	}
	for o := range r.Log.Operations {
		if len(log) > maxOperations/len(g.ranks) {
			return log, false
		}
		shift := r.Start - g.origin
		o.Site, o.Start, o.Posted, o.Wait, o.End = sites[o.Site], o.Start+shift, o.Posted+shift, o.Wait+shift, o.End+shift
		log = append(log, &operation{Operation: o, rank: rank})
	}
	return log, !r.Log.Full
}

// addRank makes the steps of a rank. Operations whose times in calls overlap, as in a WaitAll, share a step.
func (g *graph) addRank(rank int, log []*operation) {
	type span struct {
		*operation
		from, to     time.Duration
		posts, waits bool
	}
	var spans []span
	for _, o := range log {
		if o.Blocks() {
			spans = append(spans, span{o, o.Start, o.End, true, true})
		} else {
			spans = append(spans, span{o, o.Start, o.Posted, true, false}, span{o, o.Wait, o.End, false, true})
		}
	}
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })

	start, concurrent := g.ranks[rank].Start-g.origin, time.Duration(0)
	i := g.addStep(call{rank: rank, site: noSite}, true, start, start)
	for _, s := range spans {
		switch entered, left := g.measured[entering(i)], g.measured[leaving(i)]; {
		case s.from >= left || g.calls[i].site == noSite:
			i = g.addStep(call{rank: rank, site: s.Site}, false, s.from, s.to)
		case s.from > entered:
			concurrent += s.from - entered // This much of the rank's work may be hidden in the other call.
		}
		c := &g.calls[i]
		g.measured[leaving(i)] = max(g.measured[leaving(i)], s.to)
		if s.posts {
			s.post, c.posts = i, append(c.posts, s.operation)
		}
		if s.waits {
			s.wait, c.waits = i, append(c.waits, s.operation)
		}
	}
	end := g.measured[leaving(i)]
	if !g.partial {
		end = max(end, g.ranks[rank].End-g.origin)
	}
	g.ends = append(g.ends, g.addStep(call{rank: rank, site: noSite}, false, end, end))
	g.operations, g.concurrent = append(g.operations, log...), max(g.concurrent, concurrent)
}

// addStep returns the index of a new step that was entered and left at those times.
func (g *graph) addStep(c call, first bool, entered, left time.Duration) int {
	i, work := len(g.steps), entered
	if !first {
		work -= g.measured[leaving(i-1)]
	}
	g.steps, g.calls, g.measured = append(g.steps, step{first: first, work: work}), append(g.calls, c), append(g.measured, entered, left)
	return i
}

func (g *graph) need(step int, m moment) {
	if m.step() != step {
		g.steps[step].needs = append(g.steps[step].needs, need{moment: m})
	}
}

// figures returns those of the job if its moments come at these times.
func (g *graph) figures(times []time.Duration) (f Figures) {
	for _, end := range g.ends {
		f.Run = max(f.Run, times[leaving(end)])
	}
	for i := range g.ends[len(g.ends)-1] {
		f.InCalls += times[leaving(i)] - times[entering(i)]
	}
	f.InCalls /= time.Duration(len(g.ranks))
	return f
}

// link returns the costs of the way to o's peer. A trace has none for a rank's way to itself, nor
// always for the first rank of a collective.
func (g *graph) link(o *operation) rendezvous.Link {
	l, ok := g.links[o.rank][o.Peer]
	if links := g.ranks[o.rank].Links; o.Kind == trace.Joins && len(links) > 0 {
		l = links[len(links)-1]
	} else if !ok {
		const rate = 16
		l = trace.Link{Maps: true, MoveRate: rate, CopyRate: rate, RelayRate: rate}
	}
	return rendezvous.Link{
		Latency: l.Latency, Setup: l.Setup, MoveRate: l.MoveRate, CopyRate: l.CopyRate, RelayRate: l.RelayRate, Maps: l.Maps, Offloaded: l.Offloaded,
	}
}
