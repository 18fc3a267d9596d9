// Package selector picks a protocol for each message: the one with the least
// waiting in the cost model of package rendezvous (choose.go), from when each side has come and gone lately (History) and
// from what moving bytes costs (Costs). It does no I/O and reads no clock, and
// the two sides need no common one.
//
// It is a part of the engine; programs import package engine instead.
package selector

import (
	"time"

	"github.com/tryst/tryst/rendezvous"
)

// SmallLimit is the longest message that is always eager.
const SmallLimit = 8 << 10

// maxPatience bounds how long a sender spins for a CTS before it starts to stage.
const maxPatience = 250 * time.Microsecond

// A Party is one side of a message, as far as the deciding side knows it.
type Party struct {
	// Compute is how long it is expected to compute before it waits; 0 if it waits now.
	Compute time.Duration
	// Shared says that its buffer is from Alloc.
	Shared bool
}

// A Message is what a choice is about.
type Message struct {
	Size             int
	Sender, Receiver Party
	// Sync says that the send must not end before it is matched.
	Sync bool
	// Busy says that the sender has other long messages to move meanwhile, so it has no idle time to lend.
	Busy bool
	// Oversubscribed says that the two ranks cannot count on having CPUs at the same time.
	Oversubscribed bool
	// HasClaim says that the sender has a rendezvous.Claim to spare.
	HasClaim bool
	// Forced is the protocol setting, or else what a profile advises.
	Forced rendezvous.Protocol
}

// Lengths up to the link's eager limit usually skip the rendezvous. But over shared
// memory a handshake can pay from a quarter of that on, if it saves a copy or the two
// cores share no cache. The receiver, which times both ways, says so with an RTR. A device
// saves both copies, which can pay from half of the limit on, if its buffers need no registration.

// AlwaysEager reports whether size is too short for any rendezvous to pay.
func (c *Costs) AlwaysEager(size int) bool {
	if c.traits.Maps {
		return size <= c.traits.EagerLimit/4
	}
	if c.traits.Offloaded {
		return size <= max(c.traits.EagerLimit/2, SmallLimit)
	}
	return size <= c.traits.EagerLimit
}

// Borderline reports whether size goes eager unless the receiver sends an RTR.
func (c *Costs) Borderline(size int) bool { return size <= c.traits.EagerLimit && !c.AlwaysEager(size) }

// Eager reports whether a message over SmallLimit should skip the rendezvous.
// HadRTR says that its receive has sent an RTR, or is expected to.
func (c *Costs) Eager(m *Message, offered bool) bool {
	switch {
	case m.Forced != rendezvous.Auto || m.Sync:
		return false
	case !c.Borderline(m.Size):
		return c.AlwaysEager(m.Size)
	case c.traits.Offloaded:
		return c.copiesPay(m.Size)
	}
	return !offered || m.Busy || !c.bothWait(m)
}

// copiesPay reports whether a copy at each end costs less than giving a device the two buffers.
func (c *Costs) copiesPay(size int) bool { return 2*c.copyTime(size) < c.link.Setup+c.Handshake() }

// savesWork reports whether m should take the way of least work. A busy sender's should, unless it can
// be relayed: two copies through a lane keep each buffer in its own core's cache, which is faster than one.
func (c *Costs) savesWork(m *Message) bool {
	return m.Busy && (m.Oversubscribed || !c.traits.Pipelined)
}

// bothWait reports whether neither side is away for as long as a copy takes.
func (c *Costs) bothWait(m *Message) bool {
	return max(m.Sender.Compute, m.Receiver.Compute) < c.link.Setup+c.copyTime(m.Size)
}

// AskRelay reports whether a receive with room for m.Size bytes should ask for a
// relay rather than for two halves, should both sides turn out to wait.
func (c *Costs) AskRelay(m *Message, h *History) bool {
	switch {
	case !c.traits.Pipelined:
		return false
	case !c.bothWait(m), m.Forced == rendezvous.Auto && c.AlwaysEager(m.Size):
		return true
	}
	// The sender writes to a buffer from Alloc with one copy, where a relay takes two.
	return !m.Receiver.Shared && !h.general.halves.Next()
}

// WantsRTR reports whether that receive should send an RTR.
func (c *Costs) WantsRTR(m *Message, h *History, asksRelay bool) bool {
	switch {
	case m.Forced != rendezvous.Auto:
		return m.Forced.NeedsRTR()
	case c.traits.MovesAll, c.AlwaysEager(m.Size), c.Borderline(m.Size) && (asksRelay || c.traits.Offloaded && c.copiesPay(m.Size)):
		return false
	}
	return h.UsesRTRs()
}

// Handshake returns what a rendezvous costs beyond the part that its receiver can time.
func (c *Costs) Handshake() time.Duration { return 2 * c.traits.Latency }

// Patience returns how long a blocked sender waits for a CTS before it starts a
// staging copy. Waiting for as long as the copy takes at most doubles its wait,
// and a receiver that was late last time gets only a round trip.
func (c *Costs) Patience(size int, h *History) time.Duration {
	if h.late {
		return 2 * c.traits.Latency
	}
	return 4*c.traits.Latency + min(c.copyTime(size), maxPatience)
}
