package replay

import (
	"slices"
	"time"
)

// A moment names the time at which a rank enters a step, or leaves it.
type moment int

func entering(step int) moment { return moment(2 * step) }
func leaving(step int) moment  { return moment(2*step + 1) }

func (m moment) step() int { return int(m / 2) }

// A need is something that a step waits for: a moment, and a delay after it.
type need struct {
	moment moment
	delay  time.Duration
}

// A step is a call as it is played. Its rank leaves the previous step, works, enters this one, waits
// for all of its needs, pays its cost and leaves.
type step struct {
	first bool // It has no previous step, and so its work counts from the start of the job.
	work  time.Duration
	needs []need
	cost  cost
}

// steps are a whole job. A step's previous one is the one before it in the slice.
type steps []step

// clone returns steps that may be changed, as long as needs are replaced and not written to.
func (s steps) clone() steps { return slices.Clone(s) }

// play returns the time of every moment, and false if steps wait for each other in a circle. It is quickest
// if a step comes after those that it needs in order, which lists them all.
func (s steps) play(order []int) (times []time.Duration, sound bool) {
	const unseen, opened, known = 0, 1, 2
	times, sound = make([]time.Duration, 2*len(s)), true
	state := make([]uint8, len(times))
	var stack []moment
	for _, i := range order {
		// A moment is opened, stays on the stack below those that it follows, and is then known.
		for stack = append(stack, leaving(i)); len(stack) > 0; {
			m := stack[len(stack)-1]
			if state[m] == unseen {
				state[m] = opened
				s.eachBefore(m, func(earlier moment) {
					sound = sound && state[earlier] != opened
					if state[earlier] == unseen {
						stack = append(stack, earlier)
					}
				})
				continue
			}
			times[m], state[m], stack = s.timeOf(m, times), known, stack[:len(stack)-1]
		}
	}
	return times, sound
}

// eachBefore visits the moments on which the time of m depends.
func (s steps) eachBefore(m moment, visit func(moment)) {
	switch i := m.step(); {
	case m == leaving(i):
		visit(entering(i))
		for _, n := range s[i].needs {
			visit(n.moment)
		}
	case !s[i].first:
		visit(leaving(i - 1))
	}
}

// timeOf returns the time of m, given those of the moments before it.
func (s steps) timeOf(m moment, times []time.Duration) time.Duration {
	switch i := m.step(); {
	case m == leaving(i):
		entered, met := times[entering(i)], s[i].met(times)
		return max(entered, met) + s[i].cost[idlenessOf(met-entered)]
	case s[i].first:
		return s[i].work
	default:
		return times[leaving(i-1)] + s[i].work
	}
}

// longAgo is when the needs of a step that has none were met.
const longAgo = -time.Hour

// met returns when the last of the step's needs is met.
func (s *step) met(times []time.Duration) time.Duration {
	last := longAgo
	for _, n := range s.needs {
		last = max(last, times[n.moment]+n.delay)
	}
	return last
}
