package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
)

// A tournament has rounds in which all hosts are paired off, until each has met every
// other. A round has two passes, one for each direction.
type tournament struct {
	hosts   *engine.Comm
	network *Network // complete on rank 0 alone
	limits  Limits
	test    func(ctx context.Context, pair *engine.Comm, from, to Host) (Link, error)
}

// passesFor counts the passes of a tournament. With an odd number of hosts, one rests in each.
func passesFor(hosts int) int { return 2 * (hosts + hosts%2 - 1) }

// match returns the link that a host tests in a pass, and false if it rests. One seat
// stays where it is, and the others, on a circle, face each other across a turning axis.
func match(host, pass, hosts int) (from, to int, ok bool) {
	round, circle := pass/2, passesFor(hosts)/2
	other := (2*round - host + circle) % circle
	switch host {
	case circle:
		other = round
	case round:
		other = circle
	}
	from, to = min(host, other), max(host, other)
	if pass%2 == 1 {
		from, to = to, from
	}
	return from, to, other < hosts
}

// run tests and judges every link. Progress hears how many passes are done.
func (t tournament) run(ctx context.Context, progress func(done int)) error {
	if err := t.play(ctx, upTo(passesFor(t.hosts.Size())), progress); err != nil {
		return err
	}
	// One stall does not make a slow link. Whole passes are repeated, so that the
	// second try meets the same load.
	again, err := bench.Share(ctx, t.hosts, t.network.passesWithSlowLinks())
	if err != nil {
		return err
	}
	return t.play(ctx, again, func(int) {})
}

// Both ends of a link may fail. These are the sources of its error, the most telling first.
const (
	ownEnd = iota
	seenBySender
	seenByReceiver
	partnerLeft
	sources
)

func sourceOf(err error, sender bool) int {
	switch gone, ok := errors.AsType[*engine.PeerError](err); {
	case !ok:
		return ownEnd
	case gone.Exited:
		return partnerLeft
	case sender:
		return seenBySender
	}
	return seenByReceiver
}

// play runs passes, and adds their results to rank 0's network.
func (t tournament) play(ctx context.Context, passes []int, progress func(done int)) error {
	var links [sources][]Link
	var failures error // which may be why the job cannot go on
	for i, pass := range passes {
		from, to, playing := match(t.hosts.Rank(), pass, t.hosts.Size())
		color, key := from, 0
		if !playing {
			color = -1
		} else if t.hosts.Rank() == to {
			key = 1
		}
		pair, err := t.hosts.Split(ctx, color, key) // which also keeps the passes apart
		if err != nil {
			return errors.Join(failures, err)
		}
		if pair != nil {
			link, err := t.test(ctx, pair, t.network.Hosts[from], t.network.Hosts[to])
			link.From, link.To = from, to
			// Closing tells a partner that still waits.
			err = errors.Join(err, pair.Close(ctx))
			source := sourceOf(err, key == 0)
			if err != nil {
				link.Error = err.Error()
			}
			if err != nil && source != partnerLeft {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", t.network.name(link), err))
			}
			if key == 0 || err != nil {
				links[source] = append(links[source], link)
			}
		}
		progress(i + 1)
	}
	all, err := bench.Collect(ctx, t.hosts, links)
	if err != nil {
		return errors.Join(failures, err)
	}
	for source := range sources {
		var same []Link
		for _, lists := range all {
			same = append(same, lists[source]...)
		}
		t.network.add(same)
	}
	t.network.Judge(t.limits)
	return nil
}

// testLink measures from rank 0 of a pair, which alone gets the figures, to rank 1.
func testLink(ctx context.Context, pair *engine.Comm, o bench.Options) (link Link, err error) {
	defer func() { link.Transport = pair.Transport(1 - pair.Rank()) }()
	small := bench.Case{Kind: bench.PingPong, Size: o.Sizes.Min, Method: o.Method}
	small.Window = 0
	latency, err := bench.Measure(ctx, pair, small)
	if err != nil {
		return link, err
	}
	stream, err := bench.Measure(ctx, pair, bench.Case{Kind: bench.Stream, Size: o.Sizes.Max, Method: o.Method})
	if err != nil {
		return link, err
	}
	return Link{Latency: bench.Summarize(latency.Samples).Median, Bandwidth: float64(o.Sizes.Max) / bench.Summarize(stream.Samples).Median}, nil
}

// add keeps each link's best figures, and its first error.
func (f *Network) add(links []Link) {
	byEnds := map[[2]int]Link{}
	for _, link := range slices.Concat(f.Links, links) {
		ends := [2]int{link.From, link.To}
		if old, tried := byEnds[ends]; tried {
			link.Error = cmp.Or(old.Error, link.Error)
			link.Latency, link.Bandwidth = min(link.Latency, old.Latency), max(link.Bandwidth, old.Bandwidth)
		}
		if link.Error != "" {
			link.Latency, link.Bandwidth = 0, 0
		}
		byEnds[ends] = link
	}
	f.Links = slices.SortedFunc(maps.Values(byEnds), func(a, b Link) int { return cmp.Or(a.From-b.From, a.To-b.To) })
}

func (f *Network) passesWithSlowLinks() (passes []int) {
	slow := map[[2]int]bool{}
	for _, link := range f.Links {
		if link.Problem != "" && link.Error == "" {
			slow[[2]int{link.From, link.To}] = true
		}
	}
	for pass := 0; len(slow) > 0 && pass < passesFor(len(f.Hosts)); pass++ {
		for host := range f.Hosts {
			if from, to, _ := match(host, pass, len(f.Hosts)); slow[[2]int{from, to}] {
				passes = append(passes, pass)
				break
			}
		}
	}
	return passes
}

func (f *Network) name(link Link) string {
	return f.Hosts[link.From].Label() + " -> " + f.Hosts[link.To].Label()
}
