package selector

import (
	"time"

	"github.com/tryst/tryst/internal/transport"
)

// copyRate is the first guess at a plain copy, in bytes per nanosecond.
const copyRate = 16

// A line is a cost that grows with size.
type line struct {
	setup time.Duration
	rate  float64 // bytes per nanosecond
}

func (l line) of(size int) time.Duration {
	return l.setup + time.Duration(float64(size)/l.rate)
}

// observe corrects the rate. One sample may be off by any amount, since the
// thread can lose its CPU meanwhile, so its pull is bounded.
func (l *line) observe(size int, took time.Duration) {
	const tooShortToTime = 16 << 10
	if size < tooShortToTime || took <= l.setup {
		return
	}
	sample := float64(size) / float64(took-l.setup)
	l.rate += (min(max(sample, l.rate/2), l.rate*2) - l.rate) / 4
}

// Costs are what it takes to move bytes to or from one peer.
type Costs struct {
	traits            transport.Traits
	move, copy, relay line
	direct            bool // the last direct move was not refused
}

// NewCosts starts from a link's guesses.
func NewCosts(traits transport.Traits) Costs {
	return Costs{
		traits: traits,
		move:   line{traits.Setup, traits.MoveRate},
		copy:   line{0, copyRate},
		relay:  line{traits.Latency, traits.RelayRate},
		direct: traits.MoveRate > 0,
	}
}

// Moved records a direct move by this rank's CPU; shared says that the peer's
// buffer was from Alloc.
func (c *Costs) Moved(size int, shared bool, took time.Duration) {
	if shared && c.traits.Maps {
		c.Copied(size, took)
	} else if c.move.rate > 0 {
		c.direct = true
		c.move.observe(size, took)
	}
}

// Copied records a copy within this process.
func (c *Costs) Copied(size int, took time.Duration) { c.copy.observe(size, took) }

// Relayed records that bytes meant to move directly had to be relayed.
// A device refuses only the odd buffer, which says nothing about the next.
func (c *Costs) Relayed() { c.direct = c.direct && c.traits.Offloaded }

// Rates returns what it has learned, in bytes per nanosecond. Move is 0 if direct moves are refused.
func (c *Costs) Rates() (move, plainCopy, relay float64) {
	if c.direct {
		move = c.move.rate
	}
	return move, c.copy.rate, c.relay.rate
}

// NeedsBothSides reports whether bytes move only while both ranks make progress.
func (c *Costs) NeedsBothSides() bool { return !c.direct && !c.traits.Maps }

// alone returns the time that one side needs to move a message to or from the
// other's buffer, and false if it cannot without the other's help.
func (c *Costs) alone(size int, shared bool) (time.Duration, bool) {
	switch {
	case shared && c.traits.Maps:
		return c.copy.of(size), true
	case c.direct:
		return c.move.of(size), true
	}
	return c.relay.of(size), false
}
