package core

import (
	"slices"

	"github.com/tryst/tryst/internal/core/buffer"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

// This file keeps each sender within the limits of package budget, and stall.go draws on their reserve.

const smallLimit = selector.SmallLimit

type usage struct{ bytes, envelopes int }

// openWindows gives each side its first credit. Messages to self are not the pool's concern.
func (p *peer) openWindows() {
	pool, limits := p.engine.pool, &p.engine.limits
	p.credit = limits.Initial
	if p.rank == p.job.rank {
		pool, p.credit = nil, limits.Window
	}
	p.funded = uint64(p.credit)
	p.window.Open(limits, pool, p)
}

// Grant implements budget.Sender, as does Recall.
func (p *peer) Grant(bytes int) { p.post(&wire.Control{Kind: wire.Credit, Length: bytes}) }

func (p *peer) Recall() { p.post(&wire.Control{Kind: wire.Recall}) }

func (p *peer) onRecall() {
	surplus := max(0, p.credit-p.engine.limits.Initial)
	p.credit, p.funded = p.credit-surplus, p.funded-uint64(surplus)
	p.post(&wire.Control{Kind: wire.Release, Length: surplus})
}

func (p *peer) onRelease(bytes int) error {
	if bytes > p.window.Size-p.held.bytes-p.owed.bytes {
		return errs.ErrMalformed
	}
	p.owed.bytes = p.window.Release(p.owed.bytes + bytes)
	return nil
}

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
	if p.held.bytes > p.window.Size || p.seen > p.granted {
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

// wastes reports whether a buffer from the pool, which may be twice as long as a message of length bytes,
// would waste too much on it. That matters only while many of p's bytes are unreceived.
func (p *peer) wastes(length int) bool {
	return p.held.bytes > p.window.Size/8 && buffer.Capacity(length) > length+length/8
}

// copyToKeep returns a copy of an unexpected message's bytes.
func (p *peer) copyToKeep(data []byte) []byte {
	if p.wastes(len(data)) {
		return slices.Clone(data)
	}
	return append(p.engine.spare.buffers.Get(len(data))[:0], data...)
}

// repay accounts for an envelope, and bytes, that are no longer the engine's.
func (p *peer) repay(bytes, envelopes int) {
	p.owed.bytes += bytes
	p.owed.envelopes += envelopes
	if p.owed.bytes >= p.window.Batch || p.owed.envelopes >= p.engine.limits.BatchEnvelopes || p.stalled {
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
	if grant > 0 || p.owed.bytes >= p.window.Batch {
		p.post(&wire.Control{Kind: wire.Credit, Length: p.window.Repay(p.owed.bytes), Offset: grant})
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
	p.funded += uint64(credit.Length)
	p.envelopes += credit.Offset
	p.toldStalled = p.toldStalled && credit.Offset == 0
	for p.deferred.Len() > 0 && len(p.deferred.First().Value.data) <= p.credit {
		p.deferred.First().Value.sendPayload(wire.Charged)
	}
	p.sendWaiting()
	return nil
}
