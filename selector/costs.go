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
	timed    *transport.Move // A device has this move, and has had it since began. It may be nil.
	began    time.Duration
	moves    uint                 // A device has been given this many.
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

// TimesMove reports whether to time the move that a device is about to get. Reading the clock costs
// as much as posting a request, so after the first few moves it is a sample.
func (c *Costs) TimesMove() bool {
	const first, every = 32, 15 // An odd period meets both directions of a ping-pong.
	c.moves++
	return c.moves <= first || c.moves%every == 0
}

// Posted records how long it took to hand a move to a device, which is mostly its registration, if it
// needed one. The peer is taken to need as long for its own buffer.
func (c *Costs) Posted(m *transport.Move, start, took time.Duration) {
	c.timed, c.began = m, start
	c.link.Setup += (min(2*took, 4*c.link.Setup+time.Microsecond) - c.link.Setup) / 4
}

// A Clock tells the time, and whether the program is computing rather than waiting.
type Clock interface {
	Now() time.Duration
	Unasked() bool
}

// Completed records the end of a device's move, if that was the last one Posted. While the program
// computes, the end may be noticed long after, which says nothing of the wire. A program can also come
// late to wait, so the rate has a floor.
func (c *Costs) Completed(m *transport.Move, clock Clock) {
	if m != c.timed {
		return
	}
	c.timed = nil
	if !clock.Unasked() {
		c.moveRate = max(corrected(c.moveRate, len(m.Local), clock.Now()-c.began-c.link.Setup/2), c.traits.MoveRate/4)
		c.link.MoveRate = c.moveRate
	}
}

// Copied records a copy within this process.
func (c *Costs) Copied(size int, took time.Duration) {
	c.link.CopyRate = corrected(c.link.CopyRate, size, took)
}

// Relayed records that bytes meant to move directly had to be relayed.
// A device refuses only the odd buffer, which says nothing about the next.
func (c *Costs) Relayed() {
	c.timed = nil
	if !c.traits.Offloaded {
		c.link.MoveRate = 0
	}
}

// NeedsBothSides reports whether bytes move only while both ranks make progress.
func (c *Costs) NeedsBothSides() bool { return c.link.MoveRate == 0 && !c.traits.Maps }

func (c *Costs) copyTime(size int) time.Duration {
	return time.Duration(float64(size) / c.link.CopyRate)
}
