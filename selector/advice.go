package selector

import (
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/rendezvous"
)

const (
	// An entry is overridden once this many more messages have contradicted it than agreed,
	// and followed again once as many more have agreed.
	maxDoubts = 4
	// Times contradict each other if they differ by this factor, and by more than a copy and noise.
	wrongFactor = 4
	noise       = 20 * time.Microsecond
)

// A Script is a profile's entries for one site, direction and size class, and how they have fared.
type Script struct {
	// Entries are those yet to begin, in the order of From.
	Entries []profile.Entry

	entry      *profile.Entry
	calls      int
	doubts     int
	overridden bool
}

// Advice is what a profile says about one message. The zero Advice says nothing.
type Advice struct {
	script       *Script
	entry        *profile.Entry
	follows      bool
	begins       bool // the message is the first of its entry
	contradicted bool
	slack        time.Duration
}

// Next counts a call of size bytes, and returns the number of earlier ones and the advice for it.
func (s *Script) Next(size int) (index int, a Advice) {
	for len(s.Entries) > 0 && s.Entries[0].From <= s.calls {
		s.entry, s.Entries, s.doubts, s.overridden, a.begins = &s.Entries[0], s.Entries[1:], 0, false, true
	}
	s.calls++
	if s.entry == nil || s.entry.Protocol == rendezvous.Auto { // whose times would mislead the selector
		return s.calls - 1, Advice{}
	}
	a.script, a.entry, a.follows, a.slack = s, s.entry, !s.overridden, noise+time.Duration(size/copyRate)
	return s.calls - 1, a
}

// Given reports whether there is an entry.
func (a *Advice) Given() bool { return a.entry != nil }

// Follows reports whether the message heeds it.
func (a *Advice) Follows() bool { return a.follows }

// Compute returns how long the entry expects a side to compute.
func (a *Advice) Compute(side Side) time.Duration {
	if side == Sending {
		return a.entry.SenderAway
	}
	return a.entry.ReceiverAway
}

// Seed gives h the times of an entry that begins, so that it need not learn the new phase.
func (a *Advice) Seed(side Side, h *History) {
	if !a.begins {
		return
	}
	for range h.computed {
		h.Computed(a.Compute(side))
	}
	h.RTRWanted(a.entry.Protocol.NeedsRTR())
	switch {
	case a.entry.ReceiverLate > a.slack:
		h.ReceiverCame(Late, a.entry.ReceiverAway)
	case a.entry.Protocol.NeedsRTR():
		h.ReceiverCame(Early, a.entry.ReceiverAway)
	default:
		h.ReceiverCame(OnTime, a.entry.ReceiverAway)
	}
}

// Protocol returns what to force on m, which is Auto where the entry is overridden or there is no choice.
func (a *Advice) Protocol(c *Costs, m *Message) rendezvous.Protocol {
	if !a.follows || c.AlwaysEager(m.Size) {
		return rendezvous.Auto
	}
	return a.entry.Protocol
}

// Unannounced corrects the protocol of a send that has found no RTR.
func (a *Advice) Unannounced(c *Costs, m *Message, blocking bool) {
	if !a.Given() {
		return
	}
	if a.entry.Protocol.NeedsRTR() {
		a.SawFirst(Sending)
	}
	// Sender-get waits for the receiver, which could hang a program whose send Auto would buffer.
	if m.Forced == rendezvous.ReceiverPut || m.Forced == rendezvous.SenderGet && !m.Sync && (blocking || c.Borderline(m.Size)) {
		m.Forced, a.follows = rendezvous.Auto, false
	}
}

// SawCompute compares the entry with how long a side computed, or said that it would.
func (a *Advice) SawCompute(side Side, computed time.Duration) {
	if a.Given() && (max(computed, a.Compute(side))-a.slack)/wrongFactor > min(computed, a.Compute(side)) {
		a.contradicted = true
	}
}

// SawFirst compares the entry with which side started first.
func (a *Advice) SawFirst(side Side) {
	if a.Given() && (side == Receiving && a.entry.ReceiverLate > a.slack || side == Sending && a.entry.ReceiverLate < -a.slack) {
		a.contradicted = true
	}
}

// Judge lets a message that has succeeded count for or against its entry.
func (a *Advice) Judge() {
	switch s := a.script; {
	case s.entry != a.entry:
	case a.contradicted:
		s.doubts = min(s.doubts+1, maxDoubts)
		s.overridden = s.overridden || s.doubts == maxDoubts
	default:
		s.doubts = max(s.doubts-1, 0)
		s.overridden = s.overridden && s.doubts > 0
	}
}
