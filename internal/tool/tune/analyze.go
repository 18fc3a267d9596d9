package tune

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/tool/tune/replay"
	"github.com/tryst/tryst/internal/trace"
)

// maxName is the most bytes of a name that are kept. It holds any folder and file of a trace.Site.
const maxName = 512

// A process is what a trace and a kernel view have in common.
type process struct {
	host string
	pid  int
}

// Analyze takes traces as files.ReadTraces returns them, and the kernel view if there is one. The fabric may be nil.
func Analyze(traces []trace.Rank, kernel []files.Kernel, fabric *replay.Fabric) (*Analysis, error) {
	if len(traces) == 0 {
		return nil, errors.New("there is no trace to analyze")
	}
	a := &Analysis{Size: traces[0].Size, Start: traces[0].Start, End: traces[0].End, Fabric: fabric}
	a.heading = profile.Profile{Build: shorten(traces[0].Build), Machine: shorten(traces[0].Machine), Ranks: a.Size}
	views := map[process]*files.Kernel{}
	for i, k := range slices.Backward(kernel) { // so that a process keeps its first view
		views[process{k.Host, k.PID}] = &kernel[i]
	}
	var ranks []*rank
	for _, t := range traces {
		ranks = append(ranks, a.addRank(withCleanNames(t), views[process{t.Host, t.PID}]))
	}
	s := newSample(ranks)
	for _, c := range s.calls {
		c.explain()
	}
	a.addSites(ranks, s)
	a.addCollectives(ranks)
	a.addTraffic(ranks)
	for _, p := range s.pairs {
		a.Messages = append(a.Messages, Message{
			Send: p.send.export(), Receive: p.receive.export(),
			Size: p.send.Size, Protocol: p.send.Protocol, Order: p.order,
		})
	}
	a.addReplay(ranks)
	a.addCandidates(s)
	a.addNotes(ranks)
	a.addDoubts(s)
	return a, nil
}

// withCleanNames returns t with names that are fit to be shown.
func withCleanNames(t trace.Rank) *trace.Rank {
	t.Host, t.Clock, t.Sites = clean(t.Host), clean(t.Clock), slices.Clone(t.Sites)
	for i, s := range t.Sites {
		_, function := path.Split(s.Function) // which starts with its package's whole path
		t.Sites[i] = trace.Site{Call: clean(s.Call), Function: clean(function), File: clean(s.File), Line: s.Line}
	}
	return &t
}

func (a *Analysis) addReplay(ranks []*rank) {
	options, traces := replay.Options{Fabric: a.Fabric}, make([]trace.Rank, len(ranks))
	for i, r := range ranks {
		traces[i] = *r.Rank
	}
	if a.Kernel {
		options.Stalled = func(rank int, from, to time.Duration) time.Duration { return ranks[rank].stalls.between(from, to) }
	}
	a.Replay = replay.Replay(traces, options)
}

// addRank takes a rank's trace, and its kernel view or nil.
func (a *Analysis) addRank(t *trace.Rank, kernel *files.Kernel) *rank {
	r := &rank{Rank: t, links: map[int]trace.Link{}}
	for _, l := range t.Links {
		r.links[l.Peer] = l
	}
	totals := Rank{Rank: t.Rank, Host: t.Host, Start: t.Start, End: t.End, Closed: t.Closed}
	for _, s := range t.Streams {
		for _, phase := range s.Phases {
			totals.InCalls += phase.InCalls
		}
	}
	for _, c := range t.Collectives {
		totals.InCollectives += c.InCalls
	}
	a.InCollectives, a.Steered = a.InCollectives+totals.InCollectives, a.Steered || t.Steered
	if kernel != nil {
		a.Kernel, r.stalls = true, newStalls(kernel, t.Offset)
		totals.Stalled, totals.Retransmissions = r.stalls.between(t.Start, t.End), kernel.Retransmissions
	}
	if t.ClockError < trace.Unaligned {
		a.Start, a.End, a.ClockError = min(a.Start, t.Start), max(a.End, t.End), max(a.ClockError, t.ClockError)
	}
	a.Ranks = append(a.Ranks, totals)
	return r
}

func (a *Analysis) addTraffic(ranks []*rank) {
	// Either side's trace may be missing or cut short, so each counts for itself.
	type route struct{ from, to int }
	sent, received := map[route]Traffic{}, map[route]Traffic{}
	for _, r := range ranks {
		for _, s := range r.Streams {
			side, key := received, route{s.Peer, r.Rank.Rank}
			if s.Sends {
				side, key = sent, route{r.Rank.Rank, s.Peer}
			}
			t := side[key]
			for _, phase := range s.Phases {
				t.Count, t.Bytes, t.SenderWaited = t.Count+phase.Count, t.Bytes+phase.Bytes, t.SenderWaited+phase.InCalls
			}
			side[key] = t
		}
	}
	routes := maps.Clone(sent)
	maps.Copy(routes, received)
	for key := range routes {
		s, r := sent[key], received[key]
		a.Traffic = append(a.Traffic, Traffic{
			From: key.from, To: key.to, Count: max(s.Count, r.Count), Bytes: max(s.Bytes, r.Bytes),
			SenderWaited: s.SenderWaited, ReceiverWaited: r.SenderWaited,
		})
	}
	slices.SortFunc(a.Traffic, func(a, b Traffic) int { return cmp.Or(a.From-b.From, a.To-b.To) })
}

func (a *Analysis) addNotes(ranks []*rank) {
	note := func(applies bool, format string, count int) {
		if applies {
			a.Notes = append(a.Notes, fmt.Sprintf(format, count, a.Size))
		}
	}
	var open, unseen, unaligned, full int
	for _, r := range ranks {
		if !r.Closed {
			open++
		}
		if r.stalls.sums == nil {
			unseen++
		}
		if r.ClockError >= trace.Unaligned {
			unaligned++
		}
		if r.Dropped > 0 {
			full++
		}
	}
	note(len(ranks) < a.Size, "No trace from %d of %d ranks: waiting on them is unexplained.", a.Size-len(ranks))
	note(open > 0, "No Close on %d of %d ranks, which were killed or still run: their last messages are missing.", open)
	note(unaligned > 0, "No common clock on %d of %d ranks: waiting between them and other hosts is unexplained.", unaligned)
	note(full > 0, "Too many call sites, peers and sizes on %d of %d ranks: some of their calls are left out.", full)
	note(a.Kernel && unseen > 0, "No kernel view of %d of %d ranks: their descheduling counts as computing.", unseen)
	if !a.Kernel {
		a.Notes = append(a.Notes, "No kernel view: a rank that was descheduled looks as if it computed.")
	}
	if a.Steered {
		a.Notes = append(a.Notes, "A setting or a profile chose protocols: savings are over those, and not over auto.")
	}
	if len(a.Sites) == 0 && len(a.Collectives) == 0 {
		a.Notes = append(a.Notes, "No send, receive or collective was recorded; planned channels never are.")
	}
}

// addDoubts says so if much of the sample cannot be trusted.
func (a *Analysis) addDoubts(s sample) {
	var disturbed, blurred int
	for _, p := range s.pairs {
		if p.disturbed {
			disturbed++
		}
		if p.blurred {
			blurred++
		}
	}
	note := func(count int, format string) {
		if count > len(s.pairs)/4 {
			a.Notes = append(a.Notes, fmt.Sprintf(format, count, len(s.pairs)))
		}
	}
	note(disturbed, "Descheduling disturbed %d of %d sampled messages: give each rank a CPU of its own.")
	note(blurred, "The clocks' error is large for %d of %d sampled messages: their order and the causes of their waiting are uncertain.")
}

func (e *end) export() End {
	return End{Rank: e.rank.Rank.Rank, Site: e.site, Start: e.Start, Posted: e.Posted, Wait: e.Wait, End: e.End, Waiting: e.waiting}
}

// shorten keeps the end of a long name, which says most. A name is compared or shown for every
// stream and message, so a long one would multiply the work.
func shorten(name string) string { return name[max(len(name)-maxName, 0):] }

// clean makes a trace's text fit to be shown.
func clean(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, shorten(text))
}
