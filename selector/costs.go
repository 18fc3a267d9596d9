package selector

import (
	"time"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/rendezvous"
)

// copyRate is the first guess at a plain copy, in bytes per nanosecond.
const copyRate = 16

// Costs are what it takes to move bytes to or from one peer.
type Costs struct {
	traits   transport.Traits
	link     rendezvous.Link // Its MoveRate is 0 while direct moves are refused.
	moveRate float64
	model    *rendezvous.Transfer // It is scratch space, made for the first long message.
}

// NewCosts starts from a link's guesses.
func NewCosts(t transport.Traits) Costs {
	return Costs{traits: t, moveRate: t.MoveRate, link: rendezvous.Link{
		Latency: t.Latency, Setup: t.Setup, MoveRate: t.MoveRate, CopyRate: copyRate, RelayRate: t.RelayRate, Maps: t.Maps, Offloaded: t.Offloaded,
	}}
}

// Link returns what has been learned.
func (c *Costs) Link() rendezvous.Link { return c.link }

// corrected returns a rate after one more sample. That may be off by any amount, since the
// thread can lose its CPU meanwhile, so its pull is bounded.
func corrected(rate float64, size int, took time.Duration) float64 {
	const tooShortToTime = 16 << 10
	if size < tooShortToTime || took <= 0 {
		return rate
	}
	sample := float64(size) / float64(took)
	return rate + (min(max(sample, rate/2), rate*2)-rate)/4
}

// Moved records a direct move by this rank's CPU; shared says that the peer's
// buffer was from Alloc.
func (c *Costs) Moved(size int, shared bool, took time.Duration) {
	if shared && c.traits.Maps {
		c.Copied(size, took)
		return
	}
	c.moveRate = corrected(c.moveRate, size, took-c.link.Setup)
	c.link.MoveRate = c.moveRate
}

// Copied records a copy within this process.
func (c *Costs) Copied(size int, took time.Duration) {
	c.link.CopyRate = corrected(c.link.CopyRate, size, took)
}

// Relayed records that bytes meant to move directly had to be relayed.
// A device refuses only the odd buffer, which says nothing about the next.
func (c *Costs) Relayed() {
	if !c.traits.Offloaded {
		c.link.MoveRate = 0
	}
}

// NeedsBothSides reports whether bytes move only while both ranks make progress.
func (c *Costs) NeedsBothSides() bool { return c.link.MoveRate == 0 && !c.traits.Maps }

func (c *Costs) copyTime(size int) time.Duration {
	return time.Duration(float64(size) / c.link.CopyRate)
}
