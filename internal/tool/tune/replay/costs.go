package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/trace"
)

// The model takes the work between calls from the trace, but never the time of a call. That is the wait for its
// needs, as they fall in the replay, and then the typical cost of its kind, which is learned from a quarter of
// such calls. So the prediction misses if costs do not repeat, or if rare long calls matter.

const (
	// A typical cost needs this many calls. A rarer kind of call costs what its link's rates say.
	leastCalls = 5
	// The calls of a kind are cut into blocks, in order, and the model learns from one block in every learnFrom.
	blocks, learnFrom = 16, 4
	// A mean needs leastForMean calls. It leaves out the slowest one, and one more in every trim.
	leastForMean, trim = 50, 1000
	// callCost is what a call takes that has nothing to move.
	callCost = 200 * time.Nanosecond
)

// idleBounds divide calls by how long they wait for their needs. A call whose needs were met long ago finds
// its bytes there, and one that waits for long has to wake up.
var idleBounds = [...]time.Duration{-100 * time.Microsecond, 1, 100 * time.Microsecond}

func idlenessOf(idle time.Duration) (class int) {
	for class < len(idleBounds) && idle >= idleBounds[class] {
		class++
	}
	return class
}

// A cost is what a call takes once its needs are met, by idlenessOf.
type cost [len(idleBounds) + 1]time.Duration

func fixedCost(d time.Duration) cost {
	return cost{}.with(func(time.Duration) time.Duration { return d })
}

func (c cost) with(change func(time.Duration) time.Duration) cost {
	for i := range c {
		c[i] = change(c[i])
	}
	return c
}

// A kind is the calls that should cost the same.
type kind struct {
	rank, site, posts, waits, sizeClass int
	protocols                           uint // It has a bit for each.
	offHost                             bool
}

func (g *graph) kindOf(c *call) kind {
	k, size := kind{rank: c.rank, site: c.site, posts: len(c.posts), waits: len(c.waits)}, 0
	for _, operations := range [][]*operation{c.posts, c.waits} {
		for _, o := range operations {
			k.protocols, k.offHost, size = k.protocols|1<<o.Protocol, k.offHost || !g.link(o).Maps, size+o.Size
		}
	}
	k.sizeClass = profile.Class(size)
	return k
}

// measuredCost returns what a step took once its needs were met, and the class of its wait for them.
func (g *graph) measuredCost(i int) (took time.Duration, idleness int) {
	entered, met := g.measured[entering(i)], g.steps[i].met(g.measured)
	return max(g.measured[leaving(i)]-max(entered, met), 0), idlenessOf(met - entered)
}

// typicalSteps returns the model of the job.
func (g *graph) typicalSteps() steps {
	kinds := map[kind][]int{}
	for i := range g.calls {
		if c := &g.calls[i]; c.site != noSite {
			k := g.kindOf(c)
			kinds[k] = append(kinds[k], i)
		}
	}
	model := g.steps.clone()
	for _, alike := range kinds {
		typical := g.typicalCost(alike)
		for _, i := range alike {
			model[i].cost = typical
			if len(alike) < leastCalls {
				model[i].cost = g.estimatedCost(&g.calls[i])
			}
		}
	}
	return model
}

// typicalCost returns that of some steps. A class of idleness that has too few of them takes the cost of all.
func (g *graph) typicalCost(alike []int) (typical cost) {
	var all []time.Duration
	var classes [len(cost{})][]time.Duration
	for n, i := range alike {
		if len(alike) < leastCalls*learnFrom || n*blocks/len(alike)%learnFrom == 1 {
			took, class := g.measuredCost(i)
			all, classes[class] = append(all, took), append(classes[class], took)
		}
	}
	for class, times := range classes {
		if len(times) < leastCalls {
			times = all
		}
		typical[class] = typicalOf(times)
	}
	return typical
}

// typicalOf returns the trimmed mean of times, or their median if they are too few. The median alone
// would not do, since a cost may have two levels, as when TCP joins the later sends of a burst.
func typicalOf(times []time.Duration) time.Duration {
	slices.Sort(times)
	if len(times) < leastForMean {
		return times[len(times)/2]
	}
	kept, sum := times[:len(times)-1-len(times)/trim], time.Duration(0)
	for _, took := range kept {
		sum += took
	}
	return sum / time.Duration(len(kept))
}

// Recording slows a call, mostly by finding its caller before it begins. These are the times on an x86 server.
const (
	beforeCollective = 2 * time.Microsecond
	beforeMessage    = 250 * time.Nanosecond
	inMessage        = 50 * time.Nanosecond
)

// unrecorded returns the model less the cost of recording, which the program does not pay in its other runs.
func (g *graph) unrecorded(model steps) steps {
	s := model.clone()
	for _, o := range g.operations {
		step := &s[o.post]
		if o.Kind == trace.Joins {
			step.work = max(step.work-beforeCollective, 0)
		} else {
			step.work = max(step.work-beforeMessage, 0)
			step.cost = step.cost.with(func(d time.Duration) time.Duration { return max(d-inMessage, d/4) })
		}
	}
	return s
}

func (g *graph) estimatedCost(c *call) cost {
	total := callCost
	for _, o := range c.waits {
		link := g.link(o)
		took, _ := link.Alone(o.Size, o.Protocol.Buffers() && o.Kind != trace.Joins)
		total += took
	}
	return fixedCost(total)
}

// worstFit names the site at which the model's costs are furthest from the measured ones, in a clause.
func (g *graph) worstFit(model steps) string {
	excess, worst := make([]time.Duration, len(g.sites)), 0
	for i, c := range g.calls {
		if c.site != noSite {
			took, class := g.measuredCost(i)
			excess[c.site] += took - model[i].cost[class]
		}
	}
	if len(excess) == 0 {
		return ""
	}
	for site := range excess {
		if excess[site].Abs() > excess[worst].Abs() {
			worst = site
		}
	}
	return fmt.Sprintf(", most of all in the %s at %s, whose cost varies or is unlike the link's, as when other programs take the CPUs",
		g.sites[worst].Call, place(g.sites[worst]))
}
