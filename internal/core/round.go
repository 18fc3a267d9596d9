package core

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/tryst/tryst/internal/collective"
	"github.com/tryst/tryst/internal/wire"
)

// A communicator's collective calls are numbered as rounds. Every rank counts alike, so
// a failure can say from which one on they are broken, and spare earlier ones that
// slower ranks are still finishing.

// The causes in a Broken record.
const (
	brokenByError = iota
	brokenByCancel
	brokenByDeath
	brokenByExit
	brokenByMismatch
)

// Collective runs one collective call. If invalid is set the call fails with it,
// and like any other failure that breaks the collectives of the other ranks too.
func (c *Comm) Collective(ctx context.Context, invalid error, algorithm func(collective.Group) error) error {
	e := c.engine
	e.lock()
	c.round++
	g := group{c, ctx, c.round}
	err := invalid
	if err == nil {
		err = g.check()
	}
	e.unlock()
	if err == nil {
		err = algorithm(g)
	}
	if err != nil {
		e.lock()
		defer e.unlock()
		c.breakRounds(g.round, err)
	}
	return err
}

func (c *Comm) breakRounds(round uint64, err error) {
	if c.engine.closing || c.revoked || c.broken != nil && c.broken.Seq <= round {
		return
	}
	c.broken = &wire.Control{Kind: wire.Broken, Seq: round, Offset: c.rank, Tag: brokenByError}
	switch peerErr, isPeer := errors.AsType[*PeerError](err); {
	case isPeer && peerErr.Exited:
		c.broken.Offset, c.broken.Tag = peerErr.Rank, brokenByExit
	case isPeer:
		c.broken.Offset, c.broken.Tag = peerErr.Rank, brokenByDeath
	case errors.Is(err, ErrClosed):
		c.broken.Tag = brokenByExit
	case errors.Is(err, ErrCanceled):
		c.broken.Tag = brokenByCancel
	case errors.Is(err, ErrMismatch):
		c.broken.Tag = brokenByMismatch
	}
	c.spreadNew()
}

func (p *peer) onBroken(notice *wire.Control) {
	c := p.engine.comms[notice.Context]
	if c == nil || c.halted || c.broken != nil && c.broken.Seq <= notice.Seq {
		return
	}
	c.broken = new(*notice)
	c.spreadNew()
	if c.round >= notice.Seq {
		for _, o := range c.pending() {
			if o.box == &c.collectives {
				o.abort(c.brokenError())
			}
		}
	}
}

func (c *Comm) brokenError() error {
	rank := c.broken.Offset
	const broken = "this communicator's collectives are broken"
	switch c.broken.Tag {
	case brokenByDeath, brokenByExit:
		return &PeerError{Rank: rank, Exited: c.broken.Tag == brokenByExit, Err: errors.New(broken)}
	case brokenByCancel:
		return fmt.Errorf("%s: one was %w on rank %d", broken, ErrCanceled, rank)
	case brokenByMismatch:
		return fmt.Errorf("%s: rank %d found a %w in one", broken, rank, ErrMismatch)
	}
	return fmt.Errorf("%s: one failed on rank %d", broken, rank)
}

// A group is one collective call's view of its communicator.
type group struct {
	*Comm
	ctx   context.Context
	round uint64
}

func (g group) check() error {
	if err := g.collectives.barred(); err != nil {
		return err
	}
	if err := g.ctx.Err(); err != nil {
		return canceled(err)
	}
	return nil
}

// Exchange implements collective.Group.
func (g group) Exchange(dst int, out []byte, src int, in []byte) error {
	g.engine.lock()
	defer g.engine.unlock()
	if err := g.check(); err != nil {
		return err
	}
	if dst == collective.Nobody {
		dst = NoRank
	}
	if src == collective.Nobody {
		src = NoRank
	}
	tag := int(g.round & math.MaxInt32)
	recv, send := g.collectives.startExchange(dst, tag, Buffer{Bytes: out}, src, tag, Buffer{Bytes: in})
	// If one half fails, the other must not wait for a rank that waits for this one.
	w := [...]Request{{recv, recv.generation}, {send, send.generation}}
	for (!recv.done || !send.done) && recv.err == nil && send.err == nil {
		if g.engine.awaitRequests(g.ctx, w[:], 1) != nil {
			break
		}
	}
	if err := errors.Join(recv.err, send.err); err != nil && !errors.Is(err, ErrTruncated) {
		recv.abort(err)
		send.abort(err)
	}
	g.engine.complete(g.ctx, recv, send)
	_, sendErr := send.release()
	status, err := recv.release()
	if src != NoRank && status.Count != len(in) && (err == nil || errors.Is(err, ErrTruncated)) {
		return fmt.Errorf("%w: rank %d brought %d bytes to a collective where this rank expects %d",
			ErrMismatch, src, status.Count, len(in))
	}
	if err == nil {
		return sendErr
	}
	return err
}
