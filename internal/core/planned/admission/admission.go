// Package admission decides whether a rank's links can carry its planned channels. It
// does no I/O: capacities that were measured go in, and a verdict comes out.
//
// A rank's sending and its receiving are each one resource. Channels with one peer are
// served by priority, which is the setting of classic response-time analysis. Peers take
// turns, a step each.
//
// It is a part of the engine; programs import package engine instead.
package admission

import (
	"fmt"
	"math"
	"time"
)

// maxOverhead caps the share of a link's latency that is work, which delays the next
// message. The rest is distance.
const maxOverhead = 5 * time.Microsecond

// maxRounds bounds the search for one response time. A load that needs more is refused.
const maxRounds = 10_000

// A Link is the way to one peer. Its channels share one *Link.
type Link struct {
	Latency time.Duration // of a short message, one way
	Rate    float64       // bytes per nanosecond
	// Window is how many bytes of a channel below the top priority may be in flight.
	Window int
	// Step is the most that is sent in one turn.
	Step int
}

// A Channel is one end of a planned channel.
type Channel struct {
	Name    string
	Link    *Link
	Sending bool

	Size, Buffers, Priority int
	Period, Deadline        time.Duration // 0 if there is none
	DropOldest              bool
}

// Check returns an error that names a channel that does not fit, or nil if all do. Where
// several are too much together, it names the first with which they are.
func Check(channels []Channel) error {
	top := map[*Link]int{}
	for _, c := range channels {
		if priority, ok := top[c.Link]; !ok || c.Priority > priority {
			top[c.Link] = c.Priority
		}
	}
	loads := make([]load, len(channels))
	used := map[bool]float64{}
	for i, c := range channels {
		l := newLoad(c, c.Priority < top[c.Link])
		loads[i] = l
		if c.Period == 0 {
			continue
		}
		used[c.Sending] += l.cost / float64(c.Period)
		if used[c.Sending] > 1 {
			return fmt.Errorf("%s does not fit: a message takes %v and its period is %v, which brings the load to %.0f%%",
				c.Name, duration(l.cost), c.Period, math.Ceil(100*used[c.Sending]))
		}
		if cycle := l.cost + 2*float64(c.Link.Latency); !c.DropOldest && cycle > float64(c.Buffers)*float64(c.Period) {
			return fmt.Errorf("%s does not fit: a buffer comes back after %v, so a period of %v needs more than %d",
				c.Name, duration(cycle), c.Period, c.Buffers)
		}
	}
	for i, l := range loads {
		if l.Deadline == 0 {
			continue
		}
		if response := responseTime(loads, i); response > float64(l.Deadline) {
			return fmt.Errorf("%s does not fit: a message can take %v or more, and its deadline is %v", l.Name, duration(response), l.Deadline)
		}
	}
	return nil
}

// A load is a channel and its times, in nanoseconds.
type load struct {
	Channel
	cost float64 // of a message
}

func newLoad(c Channel, metered bool) load {
	cost := float64(min(c.Link.Latency, maxOverhead)) + float64(c.Size)/c.Link.Rate
	if metered {
		cost += float64(c.Size) / float64(c.Link.Window) * 2 * float64(c.Link.Latency)
	}
	return load{c, cost}
}

// responseTime returns the longest time from the release of a message of loads[i] to its
// arrival. It stops early at a time past the deadline.
func responseTime(loads []load, i int) float64 {
	own := loads[i]
	fixed, rivals := obstacles(loads, i)
	limit, period := float64(own.Deadline), float64(own.Period)
	worst, busy := 0.0, 0.0
	// While the link stays busy, a message may also wait for earlier ones of its own channel.
	earlier := 0.0
	for range maxRounds {
		demand := fixed + (earlier+1)*own.cost
		for _, r := range rivals {
			demand += max(1, math.Ceil(busy/float64(r.Period))) * r.cost
		}
		worst = max(worst, demand-earlier*period+float64(own.Link.Latency))
		switch {
		case worst > limit:
			return worst
		case demand > busy:
			busy = demand
		case period == 0 || busy <= (earlier+1)*period:
			return worst
		default:
			earlier++
		}
	}
	return math.Nextafter(limit, math.Inf(1))
}

// obstacles returns the time that a message of loads[i] may lose once, and the periodic
// channels that may go before it again and again.
func obstacles(loads []load, i int) (fixed float64, rivals []load) {
	own := loads[i]
	blocking, turns := 0.0, map[*Link]int{}
	for j, other := range loads {
		switch link := other.Link; {
		case j == i || other.Sending != own.Sending:
		case link != own.Link:
			turns[link] = max(turns[link], min(other.Size, link.Step))
		case other.Priority < own.Priority:
			blocking = min(blocking+float64(other.Size)*float64(other.Buffers), float64(link.Window))
		case other.Period == 0:
			fixed += float64(other.Buffers) * other.cost
		default:
			rivals = append(rivals, other)
		}
	}
	steps := math.Ceil(float64(own.Size) / float64(min(own.Link.Step, own.Link.Window)))
	for _, other := range loads {
		fixed += steps * float64(turns[other.Link]) / other.Link.Rate
		delete(turns, other.Link)
	}
	return fixed + blocking/own.Link.Rate, rivals
}

// duration rounds to about three digits.
func duration(nanoseconds float64) time.Duration {
	d := time.Duration(min(nanoseconds, math.MaxInt64/2))
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
