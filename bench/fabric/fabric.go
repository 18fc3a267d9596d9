// Package fabric tests every link between the hosts of a job, and then every RDMA port, and names
// what is slow or broken.
//
// It is a part of the command, not API.
package fabric

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"strings"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
)

// A Fabric is the result of testing every pair of hosts. Its own links are those that a job
// takes by default, and its findings include those of the rails.
type Fabric struct {
	Network
	Rails []Rail `json:"rails,omitempty"`
	// Untested names the ports that are in no rail and are no fault, and says why.
	Untested []string `json:"untested,omitempty"`
}

// A Network is some hosts, and the links from each to every other.
type Network struct {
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
	Port     string            `json:"port,omitempty"` // DEVICE:PORT, in a rail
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

// Label is the host's name, with its port if it is in a rail.
func (h Host) Label() string { return strings.TrimSpace(h.Name + " " + h.Port) }

// Test is called by every rank of c. The result is complete on rank 0 alone.
func Test(ctx context.Context, c *engine.Comm, o bench.Options, limits Limits, progress bench.Progress) (f *Fabric, err error) {
	places, err := bench.GatherPlaces(ctx, c)
	if err != nil {
		return nil, err
	}
	f = &Fabric{Network: *newNetwork(places)}
	hosts, err := f.split(ctx, c, c.Rank())
	if hosts == nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, hosts.Close(ctx)) }()

	before, unread := readCounters()
	ports, err := bench.Gather(ctx, hosts, surveyPorts())
	if err != nil {
		return nil, err
	}
	portFindings := f.layRails(ports)
	passes := passesFor(len(f.Hosts))
	total := passes
	for _, rail := range f.Rails {
		total += passesFor(len(rail.Hosts))
	}
	t := tournament{hosts, &f.Network, limits, func(ctx context.Context, pair *engine.Comm, _, _ Host) (Link, error) { return testLink(ctx, pair, o) }}
	progress(0, total)
	if err := t.run(ctx, func(done int) { progress(done, total) }); err != nil {
		return nil, err
	}
	covered, err := bench.Share(ctx, hosts, f.covers(ports))
	if err != nil {
		return nil, err
	}
	if covered {
		f.Rails = nil
	}
	for i := range f.Rails {
		if err := f.Rails[i].test(ctx, c.Rank(), hosts, o, limits, func(done int) { progress(passes+done, total) }); err != nil {
			return nil, err
		}
		passes += passesFor(len(f.Rails[i].Hosts))
	}
	progress(total, total)

	own := f.Hosts[hosts.Rank()]
	after, unreadAfter := readCounters()
	own.Devices, own.Counters = hosts.Stats().Devices, pairCounters(before, after)
	own.Unread = slices.Compact(slices.Sorted(slices.Values(slices.Concat(unread, unreadAfter))))
	if f.Hosts, err = bench.Collect(ctx, hosts, own); f.Hosts == nil {
		return nil, err
	}
	f.Judge(limits)
	f.Findings = append(f.Findings, portFindings...)
	for _, rail := range f.Rails {
		f.Findings = append(f.Findings, rail.Findings...)
	}
	return f, nil
}

// split returns a communicator of the hosts, or nil if the caller, whose rank in the job is given, stands for none.
func (f *Network) split(ctx context.Context, c *engine.Comm, rank int) (*engine.Comm, error) {
	seat := slices.IndexFunc(f.Hosts, func(h Host) bool { return h.Rank == rank })
	return c.Split(ctx, min(seat, 0), seat)
}

func upTo(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}

func newNetwork(places []bench.Place) *Network {
	ranks := bench.FirstOnEach(places)
	f := &Network{OneHost: len(ranks) == 1}
	if f.OneHost {
		ranks = upTo(len(places))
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
