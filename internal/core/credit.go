package core

import (
	"cmp"
	"slices"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

// Unreceived messages have one budget for the rank, in two parts.
//
// Their bytes are divided evenly: each sender has a window of them, past which it sends only
// envelopes. Their bookkeeping, of about 256 bytes for an envelope, goes to whoever needs it. Each
// sender may always have its share of envelopes unreceived, and gets more while the rank holds
// fewer than maxEnvelopes in all. As many again are in reserve, for receives that have to reach
// past a sender's unreceived messages (stall.go). A sender with no envelopes left waits.

const (
	smallLimit    = selector.SmallLimit
	envelopeLimit = 1 << 20
)

type limits struct {
	window       int   // unreceived bytes from one sender
	share        int   // envelopes that a sender can count on, and the most that it is granted at once
	maxEnvelopes int   // unreceived, from one sender, or from all without the reserve
	batch        usage // credit goes back once this many bytes, or envelopes, are owed
	promised     int   // bytes of small messages that always fit in a window
	maxStaged    int
}

func newLimits(config Config) limits {
	const totalBytes, leastBytes, mostBytes = 256 << 20, 1 << 20, 16 << 20
	const totalShares, leastShare, mostShare = 256 << 10, 1 << 10, 64 << 10
	window := cmp.Or(config.Window, min(max(totalBytes/config.Size, leastBytes), mostBytes))
	envelopes := cmp.Or(config.Envelopes, envelopeLimit)
	share := min(max(totalShares/config.Size, leastShare), mostShare, (envelopes+1)/2)
	return limits{
		window: window, share: share, maxEnvelopes: envelopes,
		batch:     usage{bytes: min(window, leastBytes) / 4, envelopes: (share + 3) / 4},
		promised:  min(window/2, 64*smallLimit),
		maxStaged: cmp.Or(config.Staging, forcedStagingLimit),
	}
}

type usage struct{ bytes, envelopes int }

// affordsLong reports whether a long eager message leaves the credit that small
// ones are promised, even with a batch of credit yet to come back.
func (p *peer) affordsLong(length int) bool {
	return p.credit-length >= p.engine.limits.promised+p.engine.limits.batch.bytes
}

// hold accounts for what is kept for a later receive.
func (p *peer) hold(bytes, envelopes int) {
	p.held.bytes += bytes
	p.held.envelopes += envelopes
	p.engine.stalls.held += envelopes
	if p.held.bytes > p.engine.limits.window || p.seen > p.granted {
		p.Down(errs.ErrOverLimit)
	}
}

// unhold accounts for a message, with some bytes, that is no longer kept.
func (p *peer) unhold(bytes int) {
	e := p.engine
	if p.held.envelopes >= e.limits.share {
		e.relieved()
	}
	p.held.bytes -= bytes
	p.held.envelopes--
	e.stalls.held--
	p.repay(bytes, 1)
}

// holdsMuch reports whether p's unreceived bytes are too many to waste memory on. A pooled buffer
// may be twice as long as its message.
func (p *peer) holdsMuch() bool { return p.held.bytes > p.engine.limits.window/8 }

// copyToKeep returns a copy of an unexpected message's bytes.
func (p *peer) copyToKeep(data []byte) []byte {
	if p.holdsMuch() && len(data)&(len(data)-1) != 0 {
		return slices.Clone(data)
	}
	return append(p.engine.spare.buffers.Get(len(data))[:0], data...)
}

// repay accounts for an envelope, and bytes, that are no longer the engine's.
func (p *peer) repay(bytes, envelopes int) {
	p.owed.bytes += bytes
	p.owed.envelopes += envelopes
	if batch := &p.engine.limits.batch; p.owed.bytes >= batch.bytes || p.owed.envelopes >= batch.envelopes || p.stalled {
		p.returnCredit()
	}
}

// returnCredit gives back the bytes that are owed, and as many envelopes as the budget allows.
func (p *peer) returnCredit() {
	e := p.engine
	allowed := e.limits.share
	if e.stalls.held < e.limits.maxEnvelopes || e.stalls.held < 2*e.limits.maxEnvelopes && p.isWanted() {
		allowed = e.limits.maxEnvelopes
	}
	unused := int(p.granted - min(p.seen, p.granted))
	grant := max(0, min(e.limits.share, allowed-p.held.envelopes)-unused)
	if grant > 0 || p.owed.bytes >= e.limits.batch.bytes {
		p.post(&wire.Control{Kind: wire.Credit, Length: p.owed.bytes, Offset: grant})
		p.owed.bytes = 0
	}
	p.granted, p.owed.envelopes = p.granted+uint64(grant), 0
	if grant > 0 {
		p.setStalled(false)
	}
}

func (p *peer) onCredit(credit *wire.Control) error {
	if credit.Length > p.engine.limits.window-p.credit || credit.Offset > p.engine.limits.share-p.envelopes {
		return errs.ErrMalformed
	}
	p.credit += credit.Length
	p.repaid += uint64(credit.Length)
	p.envelopes += credit.Offset
	p.toldStalled = p.toldStalled && credit.Offset == 0
	for p.deferred.Len() > 0 && len(p.deferred.First().Value.data) <= p.credit {
		p.deferred.First().Value.sendPayload(wire.Charged)
	}
	p.sendWaiting()
	return nil
}
