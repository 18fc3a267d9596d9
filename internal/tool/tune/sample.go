package tune

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/selector"
)

// A rank is a trace, indexed.
type rank struct {
	*trace.Rank
	links  map[int]trace.Link
	stalls stalls
}

// clockError is the most by which the times of two ranks may disagree at t.
func (r *rank) clockError(other *rank, t time.Duration) time.Duration {
	if r == other || r.Clock != "" && r.Clock == other.Clock && r.Offset == other.Offset {
		return 0
	}
	return files.ClockErrorAt(r.Rank, t) + files.ClockErrorAt(other.Rank, t)
}

// A pair is a message that was sampled at both ends.
type pair struct {
	send, receive end
	order         Order
	// Descheduling has disturbed its times, or the clocks' error has blurred them, too much to learn from.
	disturbed, blurred bool
}

// An end is one side of a pair.
type end struct {
	*trace.Message
	rank  *rank
	pair  *pair
	other *end

	site    int     // in Analysis.Sites
	weight  float64 // how many messages it stands for
	waiting Waiting
}

// A call is the sampled ends that one call waited for.
type call []*end

// A sample is all the pairs of a job, in the order of their sends, and the calls that waited for them.
type sample struct {
	pairs []*pair
	calls []call
}

func newSample(ranks []*rank) sample {
	type name struct {
		from, to int
		number   uint64
	}
	receives := map[name]end{}
	for _, r := range ranks {
		for i := range r.Messages {
			if m := &r.Messages[i]; !m.Sends {
				receives[name{m.Peer, r.Rank.Rank, m.Number}] = end{Message: m, rank: r}
			}
		}
	}
	var s sample
	for _, r := range ranks {
		for i := range r.Messages {
			m := &r.Messages[i]
			key := name{r.Rank.Rank, m.Peer, m.Number}
			if receive, ok := receives[key]; ok && m.Sends && r.clockError(receive.rank, m.End) < trace.Unaligned {
				delete(receives, key) // so that a rank has no more ends than messages, even if a damaged trace repeats a number
				s.pairs = append(s.pairs, newPair(end{Message: m, rank: r}, receive))
			}
		}
	}
	slices.SortStableFunc(s.pairs, func(a, b *pair) int { return cmp.Compare(a.send.Start, b.send.Start) })

	type moment struct {
		rank *rank
		wait time.Duration
	}
	places := map[moment]int{}
	for _, p := range s.pairs {
		for _, e := range p.ends() {
			i, ok := places[moment{e.rank, e.Wait}]
			if !ok {
				i, s.calls = len(s.calls), append(s.calls, nil)
				places[moment{e.rank, e.Wait}] = i
			}
			s.calls[i] = append(s.calls[i], e)
		}
	}
	return s
}

func newPair(send, receive end) *pair {
	p := &pair{send: send, receive: receive, order: Together}
	p.send.pair, p.send.other = p, &p.receive
	p.receive.pair, p.receive.other = p, &p.send

	from, to := min(send.Start, receive.Start), max(send.End, receive.End)
	clockError := send.rank.clockError(receive.rank, to)
	margin := 2*send.link().Latency + clockError
	if lead := receive.Start - send.Start; lead > margin {
		p.order = SenderFirst
	} else if lead < -margin {
		p.order = ReceiverFirst
	}

	tolerated := (to - from) / 4
	p.disturbed = max(send.rank.stalls.between(from, to), receive.rank.stalls.between(from, to)) > tolerated
	p.blurred = clockError > tolerated
	return p
}

func (p *pair) ends() [2]*end { return [2]*end{&p.send, &p.receive} }

// sync reports whether the send cannot end before it is matched.
func (p *pair) sync() bool {
	return strings.HasSuffix(strings.ToLower(p.send.rank.Sites[p.send.Site].Call), "ssend")
}

// buffered reports whether the send ended without its receiver.
func (p *pair) buffered() bool {
	return p.send.Protocol.Buffers() && !p.sync()
}

// guessedLink stands in for one that a trace lacks, such as that from a rank to itself.
var guessedLink = trace.Link{Maps: true, EagerLimit: selector.SmallLimit}

func (e *end) link() trace.Link {
	if l, ok := e.rank.links[e.Peer]; ok {
		return l
	}
	return guessedLink
}

// share is its part of the call that waited for it, which the requests then pending divide evenly.
func (e *end) share() float64 {
	if e.Waited <= 0 {
		return 0
	}
	return 1 / max(math.Round(float64(e.End-e.Wait)/float64(e.Waited)), 1)
}

// explain divides the time of a call. It is the fault of the last peer to start until that has
// started, and the protocol's from then on.
func (c call) explain() {
	var latest *end
	for _, e := range c {
		if (!e.Sends || !e.pair.buffered()) && (latest == nil || e.other.Start > latest.Start) {
			latest = e.other
		}
	}
	for _, e := range c {
		w := Waiting{Measured: e.Posted - e.Start + e.Waited}
		until := e.Wait
		if latest != nil && latest.Start > e.Wait {
			until = min(latest.Start, e.End)
			late := &w.LateReceiver
			if latest.Sends {
				late = &w.LateSender
			}
			*late = min(times(until-e.Wait, e.share()), e.Waited)
			w.Descheduled = min(times(latest.rank.stalls.between(e.Wait, until), e.share()), *late)
		}
		w.Protocol = w.Measured - w.LateSender - w.LateReceiver
		stalled := e.rank.stalls.between(until, e.End)
		if !e.Sends || !e.pair.buffered() {
			stalled = max(stalled, e.other.rank.stalls.between(until, e.End))
		}
		w.Interrupted = min(e.rank.stalls.between(e.Start, e.Posted)+times(stalled, e.share()), w.Protocol)
		e.waiting = w
	}
}

func times(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }
