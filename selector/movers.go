package selector

import (
	"math"
	"time"
)

// movers decides how two sides that both wait move a message over shared memory:
// in two halves, or relayed through the channel. Which is faster depends on the
// caches that the two cores share at the moment, so it uses the one that was faster
// lately and tries the other now and then. The receiver decides, as it sees both end.
type movers struct {
	favourite, other float32 // nanoseconds per byte; 0 until tried
	halves           bool    // is the favourite
	trial            uint8   // times that the other is still to be asked for
	untried          uint16  // transfers since it last was
}

const (
	// A trial takes several transfers because the first runs on cold caches.
	trialLength = 3
	// Trials are spaced so that they cost about this fraction of the time.
	trialBudget            = 0.02
	minSpacing, maxSpacing = 24, 512
	// The favourite's cost rises by this much per transfer at most, so that one
	// stall does not unseat it.
	riseLimit = 1.15
)

// AskRelay returns whether the next receive should ask for a relay.
func (h *History) AskRelay() bool {
	m := &h.general.movers
	if m.trial > 0 {
		m.trial--
		return m.halves
	}
	return !m.halves
}

// Cooperated records how long a transfer took with both sides there.
func (h *History) Cooperated(relay bool, size int, took time.Duration) {
	m := &h.general.movers
	sample := max(float32(took), 1) / float32(max(size, 1))
	if relay == m.halves {
		if m.other == 0 || sample < m.other {
			m.other = sample
		}
	} else {
		if m.favourite > 0 {
			sample = min(sample, m.favourite*riseLimit)
		}
		m.favourite, m.untried = sample, m.untried+1
	}

	spacing := float32(trialLength)
	switch {
	case m.other == 0:
	case m.other < m.favourite:
		m.favourite, m.other, m.halves, m.trial, m.untried = m.other, m.favourite, !m.halves, 0, 0
		return
	default:
		spacing = min(max(trialLength*(m.other/m.favourite-1)/trialBudget, minSpacing), maxSpacing)
	}
	if float32(m.untried) >= spacing {
		m.other, m.trial, m.untried = math.MaxFloat32, trialLength, 0
	}
}
