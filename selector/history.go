package selector

import (
	"math/bits"
	"time"

	"github.com/tryst/tryst/internal/trial"
	"github.com/tryst/tryst/internal/wire"
)

const (
	tableBits = 10
	// unknownCompute is assumed of a request with no history. Expecting a side to be
	// away costs some bandwidth if wrong; expecting it back stalls the other.
	unknownCompute = time.Millisecond
	// maxUnwanted is how many RTRs in a row may go unused before they stop.
	maxUnwanted = 4
	// punctualStreak is how many receivers in a row must come in time before a sender counts on the next.
	punctualStreak = 4
)

// A Side is an end of a message.
type Side uint8

// The sides.
const (
	Sending Side = iota
	Receiving
)

// A Table remembers how recent messages went, in fixed space: an entry is
// overwritten by another that hashes to its place.
type Table struct {
	byTag, bySize [1 << tableBits]History
}

// A History is what one side has seen of the messages with one peer, tag and
// size class. A stale pointer to one may blur another's figures, and no more.
type History struct {
	key uint64
	// general ignores the tag. It seeds new tags, which some programs use for
	// every message.
	general *History

	computed    [4]time.Duration // newest first
	peerCompute time.Duration    // sending
	late        bool             // sending: the last receiver did not come in time
	hadRTR      bool             // sending: the last receiver was there at about the same time
	punctual    uint8            // sending: receivers in a row that came in time
	unwanted    uint8            // receiving: messages in a row that had no use for an RTR
	stages      trial.Trial      // sending, in general only: is a staging copy less work than a direct move?
	halves      trial.Trial      // receiving, in general only: is a cooperative transfer faster in two halves than relayed?
}

// History returns the entry for a message or a receive buffer of size bytes.
func (t *Table) History(side Side, peer, tag, size int) *History {
	const goldenRatio = 0x9e3779b97f4a7c15
	class := uint64(bits.Len(uint(size - 1)))
	generalKey := uint64(uint32(peer))<<8 | class<<2 | uint64(side)<<1 | 1
	general := &t.bySize[generalKey*goldenRatio>>(64-tableBits)]
	if general.key != generalKey {
		*general = History{key: generalKey, general: general}
		general.computed[0], general.computed[1] = unknownCompute, unknownCompute
	}
	key := generalKey ^ uint64(tag)<<33
	h := &t.byTag[key*goldenRatio>>(64-tableBits)]
	if h.key != key {
		*h = *general
		h.key = key
	}
	h.general = general
	return h
}

// Compute predicts how long the program will compute between starting a request
// and waiting for it. It is the second longest of the last four such times,
// which ignores one outlier and follows a new pattern within three messages.
func (h *History) Compute() time.Duration {
	a := &h.computed
	return max(min(a[0], a[1]), min(a[2], a[3]), min(max(a[0], a[1]), max(a[2], a[3])))
}

// Computed records such a time.
func (h *History) Computed(computed time.Duration) {
	for _, h := range h.both() {
		h.computed = [4]time.Duration{computed, h.computed[0], h.computed[1], h.computed[2]}
	}
}

// An Arrival is when a sender found its receiver.
type Arrival uint8

// The arrivals.
const (
	Early  Arrival = iota // it sent an RTR, or would have had it come first
	OnTime                // it answered before the sender had given up waiting, or was there for the RTS
	Late                  // it did not
)

// After returns the arrival as it is known once the receiver has read the message.
func (a Arrival) After(taken *wire.Control) Arrival {
	if taken.Flags&wire.Punctual != 0 {
		return min(a, OnTime)
	}
	return a
}

// ReceiverCame records an arrival, and how long that receiver expected to be away.
func (h *History) ReceiverCame(when Arrival, computed time.Duration) {
	for _, h := range h.both() {
		h.late, h.hadRTR, h.peerCompute = when == Late, when == Early, computed
		if h.late {
			h.punctual = 0
		} else {
			h.punctual = min(h.punctual+1, punctualStreak)
		}
	}
}

// HadRTR reports whether the last receiver came Early.
func (h *History) HadRTR() bool { return h.hadRTR }

// ReceiverCompute returns the last such expectation.
func (h *History) ReceiverCompute() time.Duration { return h.peerCompute }

// UsesRTRs reports whether recent messages have had a use for one.
func (h *History) UsesRTRs() bool { return h.unwanted < maxUnwanted }

// RTRWanted records whether a message that found its receive posted used an
// RTR, or would have.
func (h *History) RTRWanted(wanted bool) {
	for _, h := range h.both() {
		if wanted {
			h.unwanted = 0
		} else {
			h.unwanted = min(h.unwanted+1, maxUnwanted)
		}
	}
}

// Cooperated records how long a transfer took with both sides there. The receiver does so, as it sees both end.
func (h *History) Cooperated(relayed bool, size int, took time.Duration) {
	h.general.halves.Record(!relayed, size, took)
}

// stagesNext reports whether the next message should be staged. Whether two plain copies beat one by
// the kernel depends on the caches, so both are timed. A receiver that is waiting already would also
// sit through the first copy, which makes three.
func (h *History) stagesNext(receiverWaits bool) bool {
	const threeForTwo = 1.5
	stages := &h.general.stages
	return stages.Next() && (!receiverWaits || !stages.Favourite() || !stages.Close(threeForTwo))
}

// Worked records how long both sides together have copied for a message that was staged or moved directly.
func (h *History) Worked(staged bool, size int, work time.Duration) {
	h.general.stages.Record(staged, size, work)
}

func (h *History) both() []*History { return []*History{h, h.general} }
