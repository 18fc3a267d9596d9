package core

import (
	"slices"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

// This file keeps each sender within the limits of package budget, and stall.go draws on their reserve.

const smallLimit = selector.SmallLimit

type usage struct{ bytes, envelopes int }

// affordsLong reports whether a long eager message leaves the credit that small
// ones are promised, even with a batch of credit yet to come back.
func (p *peer) affordsLong(length int) bool {
	return p.credit-length >= p.engine.limits.Promised+p.engine.limits.BatchBytes
}

// hold accounts for what is kept for a later receive.
func (p *peer) hold(bytes, envelopes int) {
	p.held.bytes += bytes
	p.held.envelopes += envelopes
	p.engine.stalls.held += envelopes
	if p.held.bytes > p.engine.limits.Window || p.seen > p.granted {
		p.Down(errs.ErrOverLimit)
	}
}

// unhold accounts for a message, with some bytes, that is no longer kept.
func (p *peer) unhold(bytes int) {
	e := p.engine
	if p.held.envelopes >= e.limits.Share {
		e.relieved()
	}
	p.held.bytes -= bytes
	p.held.envelopes--
	e.stalls.held--
	p.repay(bytes, 1)
}

// holdsMuch reports whether p's unreceived bytes are too many to waste memory on. A pooled buffer
// may be twice as long as its message.
func (p *peer) holdsMuch() bool { return p.held.bytes > p.engine.limits.Window/8 }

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
	if l := &p.engine.limits; p.owed.bytes >= l.BatchBytes || p.owed.envelopes >= l.BatchEnvelopes || p.stalled {
		p.returnCredit()
	}
}

// returnCredit gives back the bytes that are owed, and as many envelopes as the budget allows.
func (p *peer) returnCredit() {
	e := p.engine
	allowed := e.limits.Share
	if e.stalls.held < e.limits.Envelopes || e.stalls.held < 2*e.limits.Envelopes && p.isWanted() {
		allowed = e.limits.Envelopes
	}
	unused := int(p.granted - min(p.seen, p.granted))
	grant := max(0, min(e.limits.Share, allowed-p.held.envelopes)-unused)
	if grant > 0 || p.owed.bytes >= e.limits.BatchBytes {
		p.post(&wire.Control{Kind: wire.Credit, Length: p.owed.bytes, Offset: grant})
		p.owed.bytes = 0
	}
	p.granted, p.owed.envelopes = p.granted+uint64(grant), 0
	if grant > 0 {
		p.setStalled(false)
	}
}

func (p *peer) onCredit(credit *wire.Control) error {
	if credit.Length > p.engine.limits.Window-p.credit || credit.Offset > p.engine.limits.Share-p.envelopes {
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
