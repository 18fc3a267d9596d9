package selector

import "time"

// movers decides between the two forms of a cooperative transfer over shared
// memory: two halves, or a relay. Which is faster depends on the caches that the
// two cores share at the moment, so it uses the one that was faster lately and
// tries the other now and then. The receiver decides, as it sees both end.
type movers struct {
	cost    [2]float32 // nanoseconds per byte, of halves and of a relay; 0 until tried
	relay   bool       // the favourite is the relay
	trial   uint8      // transfers left in the other form's trial
	untried uint16     // transfers since the last one
}

const (
	// A trial takes several transfers because the first runs on cold caches.
	trialLength = 3
	// Trials are spaced so that they cost about this fraction of the time.
	trialBudget             = 0.01
	minSpacing, maxSpacing  = 24, 1024
	riseLimit               = 1.15 // per transfer, so that one stall does not unseat the favourite
	halvesIndex, relayIndex = 0, 1
)

func formIndex(relay bool) int {
	if relay {
		return relayIndex
	}
	return halvesIndex
}

// PrefersRelay returns the form to ask for in the next RTR or CTS.
func (h *History) PrefersRelay() bool {
	m := &h.general.movers
	if m.cost == [2]float32{} {
		m.relay = true
	}
	return m.relay != (m.trial > 0)
}

// Cooperated records how long a cooperative transfer took.
func (h *History) Cooperated(relay bool, size int, took time.Duration) {
	m := &h.general.movers
	sample := max(float32(took), 1) / float32(max(size, 1))
	favourite, other := &m.cost[formIndex(m.relay)], &m.cost[formIndex(!m.relay)]
	switch {
	case relay == m.relay:
		if *favourite > 0 {
			sample = min(sample, *favourite*riseLimit)
		}
		*favourite = sample
		m.untried = min(m.untried+1, maxSpacing)
	case m.trial == trialLength || *other == 0:
		*other = sample
	default:
		*other = min(*other, sample)
	}

	if m.trial > 0 {
		if relay != m.relay {
			m.trial--
		}
		return
	}
	spacing := float32(trialLength)
	if *other > 0 && *favourite > 0 {
		if *other < *favourite {
			m.relay, m.untried = !m.relay, 0
			return
		}
		spacing = min(max(trialLength*(*other / *favourite - 1)/trialBudget, minSpacing), maxSpacing)
	}
	if float32(m.untried) >= spacing {
		m.trial, m.untried = trialLength, 0
	}
}
