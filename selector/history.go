package selector

import (
	"math/bits"
	"time"

	"github.com/tryst/tryst/internal/trial"
)

const (
	tableBits = 10
	// unknownAway is assumed of a request with no history. Expecting a side to be
	// away costs some bandwidth if wrong; expecting it back stalls the other.
	unknownAway = time.Millisecond
	// maxUnwanted is how many RTRs in a row may go unused before they stop.
	maxUnwanted = 4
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

	aways    [4]time.Duration // newest first
	peerAway time.Duration    // sending
	late     bool             // sending: the last receiver did not come in time
	offered  bool             // sending: the last receiver was there at about the same time
	unwanted uint8            // receiving: messages in a row that had no use for an RTR
	halves   trial.Trial      // receiving, in general only: is a cooperative transfer faster in two halves than relayed?
}

// History returns the entry for a message or a receive buffer of size bytes.
func (t *Table) History(side Side, peer, tag, size int) *History {
	const goldenRatio = 0x9e3779b97f4a7c15
	class := uint64(bits.Len(uint(size - 1)))
	generalKey := uint64(uint32(peer))<<8 | class<<2 | uint64(side)<<1 | 1
	general := &t.bySize[generalKey*goldenRatio>>(64-tableBits)]
	if general.key != generalKey {
		*general = History{key: generalKey, general: general}
		general.aways[0], general.aways[1] = unknownAway, unknownAway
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

// Away predicts how long the program will compute between starting a request
// and waiting for it. It is the second longest of the last four such times,
// which ignores one outlier and follows a new pattern within three messages.
func (h *History) Away() time.Duration {
	a := &h.aways
	return max(min(a[0], a[1]), min(a[2], a[3]), min(max(a[0], a[1]), max(a[2], a[3])))
}

// WasAway records such a time.
func (h *History) WasAway(away time.Duration) {
	for _, h := range h.both() {
		h.aways = [4]time.Duration{away, h.aways[0], h.aways[1], h.aways[2]}
	}
}

// An Arrival is when a sender found its receiver.
type Arrival uint8

// The arrivals.
const (
	Early  Arrival = iota // it sent an RTR, or would have had it come first
	OnTime                // it answered before the sender had given up waiting
	Late                  // it did not
)

// ReceiverCame records an arrival, and how long that receiver expected to be away.
func (h *History) ReceiverCame(when Arrival, away time.Duration) {
	for _, h := range h.both() {
		h.late, h.offered, h.peerAway = when == Late, when == Early, away
	}
}

// Offered reports whether the last receiver came Early.
func (h *History) Offered() bool { return h.offered }

// ReceiverAway returns the last such expectation.
func (h *History) ReceiverAway() time.Duration { return h.peerAway }

// OfferWanted records whether a message that found its receive posted used an
// RTR, or would have.
func (h *History) OfferWanted(wanted bool) {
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

func (h *History) both() []*History { return []*History{h, h.general} }
