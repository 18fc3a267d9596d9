package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tryst/tryst/engine"
)

// A Fabric is the result of testing every pair of hosts.
type Fabric struct {
	Hosts []Host `json:"hosts"`
	// OneHost says that there was only one, and that each rank stood for a host.
	OneHost bool   `json:"one_host"`
	Links   []Link `json:"links"`
	// The typical figures are those that a quarter of the links reach.
	TypicalBandwidth float64   `json:"typical_mb_per_s"`
	TypicalLatency   float64   `json:"typical_latency_us"`
	Findings         []Finding `json:"findings"`
}

// A Host takes part through one of its ranks.
type Host struct {
	Name     string            `json:"name"`
	Rank     int               `json:"rank"`
	Devices  map[string]string `json:"devices"`
	Counters []Counter         `json:"counters,omitempty"`
	Unread   []string          `json:"unread,omitempty"` // why counters are missing
}

// A Link is one direction between two hosts, which it names by their indices.
type Link struct {
	From      int     `json:"from"`
	To        int     `json:"to"`
	Transport string  `json:"transport"`
	Latency   float64 `json:"latency_us"`
	Bandwidth float64 `json:"mb_per_s"`
	Error     string  `json:"error,omitempty"`
	// Problem says why the link is not sound, if so.
	Problem string `json:"problem,omitempty"`
}

func fabric(ctx context.Context, j *job) (err error) {
	places, err := gatherPlaces(ctx, j.comm)
	if err != nil {
		return err
	}
	f := newFabric(places)
	color := -1
	if slices.ContainsFunc(f.Hosts, func(h Host) bool { return h.Rank == j.comm.Rank() }) {
		color = 0
	}
	hosts, err := j.comm.Split(ctx, color, 0)
	if hosts == nil {
		return err
	}
	defer func() { err = errors.Join(err, hosts.Close(ctx)) }()
	j.report.Fabric = f
	t := tournament{j, hosts, f, testLink}
	return t.run(ctx)
}

func newFabric(places []place) *Fabric {
	ranks := firstOnEach(places)
	f := &Fabric{OneHost: len(ranks) == 1}
	if f.OneHost {
		ranks = spread(len(places), len(places))
	}
	namesakes := map[string]int{}
	for _, rank := range ranks {
		namesakes[places[rank].Name]++
	}
	for _, rank := range ranks {
		name := places[rank].Name
		if namesakes[name] > 1 {
			name = fmt.Sprintf("%s/%d", name, rank)
		}
		f.Hosts = append(f.Hosts, Host{Name: name, Rank: rank})
	}
	return f
}

// A tournament has rounds in which all hosts are paired off, until each has met every
// other. A round has two passes, one for each direction.
type tournament struct {
	*job
	hosts  *engine.Comm
	fabric *Fabric // complete on rank 0 alone
	test   func(ctx context.Context, pair *engine.Comm, o Options) (Link, error)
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

func (t tournament) run(ctx context.Context) error {
	before, unread := readCounters()
	all := passesFor(t.hosts.Size())
	if err := t.play(ctx, spread(all, all), t.progress); err != nil {
		return err
	}
	// One stall does not make a slow link. Whole passes are repeated, so that the
	// second try meets the same load.
	t.fabric.judge(t.options.Limits)
	again, err := share(ctx, t.hosts, t.fabric.passesWithSlowLinks())
	if err != nil {
		return err
	}
	if err := t.play(ctx, again, func(int, int) {}); err != nil {
		return err
	}

	own := t.fabric.Hosts[t.hosts.Rank()]
	after, unreadAfter := readCounters()
	own.Devices, own.Counters = t.hosts.Stats().Devices, pairCounters(before, after)
	own.Unread = slices.Compact(slices.Sorted(slices.Values(slices.Concat(unread, unreadAfter))))
	if t.fabric.Hosts, err = collect(ctx, t.hosts, own); t.fabric.Hosts != nil {
		t.fabric.judge(t.options.Limits)
	}
	return err
}

// play runs passes, and adds their results to rank 0's fabric.
func (t tournament) play(ctx context.Context, passes []int, progress Progress) error {
	var links []Link
	var failures error // which may be why the job cannot go on
	progress(0, len(passes))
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
			link, err := t.test(ctx, pair, t.options)
			link.From, link.To = from, to
			// Closing tells a partner that still waits. It leaves the word to this end.
			var gone *engine.PeerError
			if err = errors.Join(err, pair.Close(ctx)); err != nil && (!errors.As(err, &gone) || !gone.Exited) {
				link.Error = err.Error()
				failures = errors.Join(failures, fmt.Errorf("%s: %w", t.fabric.name(link), err))
			}
			if key == 0 && err == nil || link.Error != "" {
				links = append(links, link)
			}
		}
		progress(i+1, len(passes))
	}
	all, err := collect(ctx, t.hosts, links)
	if err != nil {
		return errors.Join(failures, err)
	}
	t.fabric.add(slices.Concat(all...))
	return nil
}

// testLink measures from rank 0 of a pair, which alone gets the figures, to rank 1.
func testLink(ctx context.Context, pair *engine.Comm, o Options) (link Link, err error) {
	defer func() { link.Transport = pair.Transport(1 - pair.Rank()) }()
	small := Case{Kind: PingPong, Size: o.Sizes.Min, Method: o.Method}
	small.Window = 0
	latency, err := Measure(ctx, pair, small)
	if err != nil {
		return link, err
	}
	stream, err := Measure(ctx, pair, Case{Kind: Stream, Size: o.Sizes.Max, Method: o.Method})
	if err != nil {
		return link, err
	}
	return Link{Latency: Summarize(latency.Samples).Median, Bandwidth: float64(o.Sizes.Max) / Summarize(stream.Samples).Median}, nil
}

// add keeps each link's best figures, and its first error.
func (f *Fabric) add(links []Link) {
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

func (f *Fabric) passesWithSlowLinks() (passes []int) {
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

func (f *Fabric) name(link Link) string {
	return f.Hosts[link.From].Name + " -> " + f.Hosts[link.To].Name
}
