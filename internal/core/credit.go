package core

import (
	"cmp"
	"fmt"

	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

const (
	smallLimit    = selector.SmallLimit
	envelopeLimit = 1 << 20
)

// A receiver holds at most a window of bytes and maxEnvelopes for each sender. Past
// the window a sender sends envelopes only; past maxEnvelopes it waits.
type limits struct {
	window, maxEnvelopes int
	batch                usage // credit goes back once this many bytes, or envelopes, are owed
	promised             int   // bytes of small messages that always fit in a window
	maxStaged            int
}

func newLimits(config Config) limits {
	// The ranks share a total budget, within bounds.
	const total, least, most = 256 << 20, 1 << 20, 16 << 20
	window := cmp.Or(config.Window, min(max(total/config.Size, least), most))
	envelopes := cmp.Or(config.Envelopes, envelopeLimit)
	return limits{
		window: window, maxEnvelopes: envelopes,
		batch:     usage{bytes: min(window, least) / 4, envelopes: (envelopes + 3) / 4},
		promised:  min(window/2, 64*smallLimit),
		maxStaged: cmp.Or(config.Staging, forcedStagingLimit),
	}
}

type usage struct{ bytes, envelopes int }

// affordsLong reports whether a long eager message leaves the credit that small
// ones are promised, even with a batch of credit yet to come back.
func (p *peer) affordsLong(length int) bool {
	return p.credit-length >= p.engine.promised+p.engine.batch.bytes
}

// hold accounts for what is kept for a later receive.
func (p *peer) hold(bytes, envelopes int) {
	p.held.bytes += bytes
	p.held.envelopes += envelopes
	if p.held.bytes > p.engine.window || p.held.envelopes > p.engine.maxEnvelopes {
		p.Down(errOverLimit)
	}
}

// repay accounts for an envelope, and bytes, that are no longer the engine's.
func (p *peer) repay(bytes, envelopes int) {
	p.owed.bytes += bytes
	p.owed.envelopes += envelopes
	if batch := &p.engine.batch; p.owed.bytes >= batch.bytes || p.owed.envelopes >= batch.envelopes || p.stalled {
		p.returnCredit()
	}
}

func (p *peer) returnCredit() {
	p.post(&wire.Control{Kind: wire.Credit, Length: p.owed.bytes, Offset: p.owed.envelopes})
	if p.owed.envelopes > 0 {
		p.setStalled(false)
	}
	p.owed = usage{}
}

func (p *peer) setStalled(stalled bool) {
	switch {
	case stalled && !p.stalled:
		p.engine.stalled++
	case !stalled && p.stalled:
		p.engine.stalled--
	}
	p.stalled = stalled
}

func (p *peer) onCredit(credit *wire.Control) error {
	if credit.Length > p.engine.window-p.credit || credit.Offset > p.engine.maxEnvelopes-p.envelopes {
		return errMalformed
	}
	p.credit += credit.Length
	p.repaid += uint64(credit.Length)
	p.envelopes += credit.Offset
	for p.deferred.Len() > 0 && len(p.deferred.First().Value.data) <= p.credit {
		p.deferred.First().Value.sendPayload(wire.Charged)
	}
	p.sendWaiting()
	return nil
}

// onStalled learns that the peer has more to send and no envelopes left. Unless
// credit is on its way, whoever waits for a later message would wait for ever.
func (p *peer) onStalled() {
	if p.held.envelopes < p.engine.maxEnvelopes {
		if p.owed.envelopes > 0 {
			p.returnCredit()
		}
		return
	}
	p.setStalled(true)
	for _, c := range inOrder(p.engine.comms) {
		if rank, ok := c.rankOf(p.rank); ok {
			for _, o := range c.unmatched() {
				if o.rank == rank || o.rank == AnySource {
					o.abort(p.tooManyUnreceived(rank))
				}
			}
		}
	}
}

func (p *peer) tooManyUnreceived(rank int) error {
	return fmt.Errorf("%w: rank %d cannot send until one of its %d unreceived messages is received",
		ErrLimit, rank, p.engine.maxEnvelopes)
}
