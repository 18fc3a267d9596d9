package fabric

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/montanaflynn/stats"

	"github.com/tryst/tryst/bench"
)

// Limits are what a sound fabric keeps to.
type Limits struct {
	MinBandwidth Limit  `json:"min_bandwidth"` // in MB/s
	MaxLatency   Limit  `json:"max_latency"`   // in microseconds
	MaxErrors    uint64 `json:"max_errors"`    // the growth of any one error counter
}

// UsualLimits find the odd one out.
var UsualLimits = Limits{MinBandwidth: Limit{70, true}, MaxLatency: Limit{300, true}}

// A Limit is a figure, or a percentage of the typical one; 0 is no limit. It is a flag value.
type Limit struct {
	Value   float64 `json:"value"`
	Percent bool    `json:"percent"`
}

// Set reads a number, which may end in "%".
func (l *Limit) Set(text string) error {
	number, percent := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(number, 64)
	if err != nil || value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
		return fmt.Errorf("%q is neither a number without a unit, such as 2.5, nor a percentage, such as 70%%", text)
	}
	*l = Limit{value, percent}
	return nil
}

func (l *Limit) String() string {
	if l.Percent {
		return fmt.Sprintf("%g%%", l.Value)
	}
	return fmt.Sprintf("%g", l.Value)
}

// Type names the value in a command's help.
func (l *Limit) Type() string { return "N[%]" }

func (l *Limit) given(typical float64) float64 {
	if l.Percent {
		return typical * l.Value / 100
	}
	return l.Value
}

// A Finding is something wrong with a fabric.
type Finding struct {
	Kind  string   `json:"kind"`  // "host", "port", "link" or "counter"
	Hosts []string `json:"hosts"` // of a link, the sender first
	Text  string   `json:"text"`
}

// Judge works out the typical figures, each link's problem, and the findings.
func (f *Network) Judge(limits Limits) {
	var bandwidths, latencies []float64
	transports := map[string]uint64{}
	for _, link := range f.Links {
		if link.Error == "" {
			bandwidths, latencies = append(bandwidths, link.Bandwidth), append(latencies, link.Latency)
			transports[link.Transport]++
		}
	}
	// Not the median, since one slow host of three or four slows half of the links.
	if len(bandwidths) > 0 {
		f.TypicalBandwidth, _ = stats.PercentileNearestRank(bandwidths, 75) // these fail only on empty input
		f.TypicalLatency, _ = stats.PercentileNearestRank(latencies, 25)
	}
	least, most := limits.MinBandwidth.given(f.TypicalBandwidth), limits.MaxLatency.given(f.TypicalLatency)
	if f.OneHost { // its ranks differ only in how they compete for the CPUs
		least, most = limits.MinBandwidth.given(0), limits.MaxLatency.given(0)
	}
	for i := range f.Links {
		link := &f.Links[i]
		switch {
		case link.Error != "":
			link.Problem = "failed: " + link.Error
		case link.Transport == "tcp" && transports["rdma"] > 0:
			link.Problem = "fell back to tcp, where other links use rdma"
		case link.Bandwidth < least:
			link.Problem = fmt.Sprintf("%s MB/s, under the limit of %s", bench.FormatFigure(link.Bandwidth), bench.FormatFigure(least))
		case link.Latency > most && most > 0:
			link.Problem = fmt.Sprintf("%s us, over the limit of %s", bench.FormatFigure(link.Latency), bench.FormatFigure(most))
		default:
			link.Problem = ""
		}
	}
	f.Findings = slices.Concat(f.blame(), f.grownCounters(limits.MaxErrors))
	if f.Findings == nil {
		f.Findings = []Finding{} // and not null in JSON
	}
}

// A side is a host as the sender of links, or as their receiver.
type side struct {
	host     int
	receives bool
}

func (l Link) sides() [2]side { return [2]side{{l.From, false}, {l.To, true}} }

// A tally counts the links of a side.
type tally struct {
	links, bad int
	example    Link
}

func (t tally) share() float64 { return float64(t.bad) / float64(t.links) }

func tallies(links []Link) map[side]tally {
	all := map[side]tally{}
	for _, link := range links {
		for _, s := range link.sides() {
			t := all[s]
			if t.links++; link.Problem != "" {
				t.bad, t.example = t.bad+1, link
			}
			all[s] = t
		}
	}
	return all
}

// blame names the hosts that explain most of their links' problems, and then the links
// that are left. The worst sides go first and take their links with them, so that a
// sound host is not blamed for its slow peers.
func (f *Network) blame() (findings []Finding) {
	left, blamed := slices.Clone(f.Links), map[side]tally{}
	for {
		sides, worst := tallies(left), 0.0
		for _, t := range sides {
			if t.bad >= 2 {
				worst = max(worst, t.share())
			}
		}
		if worst <= 0.5 {
			break
		}
		for s, t := range sides {
			if t.bad >= 2 && t.share() == worst {
				blamed[s] = t
			}
		}
		left = slices.DeleteFunc(left, func(l Link) bool { return blamed[l.sides()[0]].bad+blamed[l.sides()[1]].bad > 0 })
	}

	for i, host := range f.Hosts {
		var parts []string
		var example Link
		for _, s := range []side{{i, true}, {i, false}} {
			if t, ok := blamed[s]; ok {
				way := map[bool]string{false: "from", true: "to"}[s.receives]
				parts, example = append(parts, fmt.Sprintf("%d of %d links %s it", t.bad, t.links, way)), t.example
			}
		}
		if len(parts) > 0 {
			text := fmt.Sprintf("%s: %s, such as %s: %s", host.Label(), strings.Join(parts, " and "), f.name(example), example.Problem)
			kind := "host"
			if host.Port != "" {
				kind = "port"
			}
			findings = append(findings, Finding{kind, []string{host.Name}, text})
		}
	}
	for _, link := range left {
		if link.Problem != "" {
			findings = append(findings, Finding{"link", []string{f.Hosts[link.From].Name, f.Hosts[link.To].Name}, f.name(link) + ": " + link.Problem})
		}
	}
	return findings
}

func (f *Network) grownCounters(limit uint64) (findings []Finding) {
	for _, host := range f.Hosts {
		for _, c := range host.Counters {
			if c.growth() > limit {
				text := fmt.Sprintf("%s: %s of %s went from %d to %d", host.Name, c.Name, c.Port, c.Before, c.After)
				findings = append(findings, Finding{"counter", []string{host.Name}, text})
			}
		}
	}
	return findings
}
