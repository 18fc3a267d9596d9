// Package budget divides the memory that a rank spends on unreceived messages among their senders.
//
// Their bytes are divided evenly: each sender has a window of them, past which it sends only
// envelopes. Their bookkeeping, of about 256 bytes for an envelope, goes to whoever needs it. Each
// sender may always have its share of envelopes unreceived, and gets more while the rank holds
// fewer than Envelopes in all. As many again are in reserve, for receives that have to reach
// past a sender's unreceived messages. A sender with no envelopes left waits.
//
// The windows of connections are not fixed: see window.go.
package budget

import (
	"cmp"

	"github.com/tryst/tryst/selector"
)

// Limits are the same on every rank of a job.
type Limits struct {
	Window    int // It is the unreceived bytes from one sender.
	Initial   int // A sender starts with so much credit.
	Promised  int // So many bytes of small messages always fit in a window.
	Share     int // A sender can count on so many envelopes, and is granted no more at once.
	Envelopes int // So many may be unreceived from one sender, or from all without the reserve.

	// Credit goes back once so many bytes, or envelopes, are owed.
	BatchBytes, BatchEnvelopes int
}

// New returns the limits for a job of a size. A window or a number of envelopes that is not 0 replaces the usual one.
func New(ranks, window, envelopes int) Limits {
	const totalBytes, leastBytes, mostBytes = 256 << 20, 1 << 20, 16 << 20
	const totalShares, leastShare, mostShare = 256 << 10, 1 << 10, 64 << 10
	const usualEnvelopes, promisedMessages = 1 << 20, 64
	window = cmp.Or(window, min(max(totalBytes/ranks, leastBytes), mostBytes))
	envelopes = cmp.Or(envelopes, usualEnvelopes)
	share := min(max(totalShares/ranks, leastShare), mostShare, (envelopes+1)/2)
	return Limits{
		Window: window, Initial: window, Promised: min(window/2, promisedMessages*selector.SmallLimit), Share: share, Envelopes: envelopes,
		BatchBytes: min(window, leastBytes) / 4, BatchEnvelopes: (share + 3) / 4,
	}
}
