package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tryst/tryst/internal/core/callsite"
	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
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

// rounds is a communicator's state for its collective calls.
type rounds struct {
	round      uint64
	running    bool
	overlapped bool // another call has begun beside the running one
	current    collective.Call
	nodes      collective.Nodes
	stepper    stepper
}

// Collective runs one collective call. If invalid is set the call fails with it,
// and like any other failure that breaks the collectives of the other ranks too.
// Describe is called only if the ranks check each other.
func (c *Comm) Collective(
	ctx context.Context, invalid error, describe func() collective.Signature, algorithm func(collective.Group) error,
) (err error) {
	if e := c.engine; e.sites.Records() {
		defer e.recordCollective(e.now())
	}
	if err := c.beginRound(ctx, invalid); err != nil {
		return err
	}
	breaks, err := c.round, errPanicked
	defer func() { err = c.endRound(breaks, err) }()
	g := c.current.Begin(&c.stepper, c.rank, len(c.members), &c.nodes)
	if c.engine.checker != nil {
		signature := describe()
		signature.Line = callsite.Here().Line()
		disagreement, err := collective.Compare(g, signature)
		if disagreement != nil {
			breaks++ // every rank is about to learn the same, which says more than a notice could
		}
		if err := cmp.Or(err, disagreement); err != nil {
			return err
		}
	}
	return algorithm(g)
}

var (
	errPanicked   = errors.New("an op panicked")
	errOverlapped = fmt.Errorf("%w: two goroutines are in collectives on one communicator, which leaves their order open; "+
		"make the calls in turn, or give each goroutine a communicator from Dup", errs.ErrInvalid)
)

func (c *Comm) beginRound(ctx context.Context, invalid error) error {
	e := c.engine
	e.sched.Lock()
	if c.running {
		err := c.overlap()
		e.unlock()
		return err
	}
	c.round++
	c.running, c.stepper.ctx = true, ctx
	err := invalid
	if err == nil && (c.isTroubled() || ctx.Err() != nil) {
		err = c.stepper.check()
	}
	if err != nil {
		c.breakRounds(c.round, err)
		c.leaveRound()
	}
	e.unlock()
	return err
}

// isTroubled is a quick test, that is true whenever the collectives are barred.
func (c *Comm) isTroubled() bool { return c.halted || c.broken != nil }

// overlap fails the running call because another has begun, and returns the error of the other.
// Other ranks may have made the two in either order, so neither result could be trusted.
func (c *Comm) overlap() error {
	if c.halted {
		return c.collectives.barred()
	}
	c.overlapped = true
	c.breakRounds(c.round, errOverlapped)
	c.abortCollectives(errOverlapped)
	return errOverlapped
}

func (c *Comm) abortCollectives(cause error) {
	for _, o := range c.pending() {
		if o.box == &c.collectives {
			o.abort(cause)
		}
	}
}

// endRound returns the outcome of a call whose algorithm has given err.
func (c *Comm) endRound(breaks uint64, err error) error {
	c.current.End()
	c.engine.sched.Lock()
	if c.overlapped {
		err = errOverlapped
	}
	if err != nil {
		c.breakRounds(breaks, err)
	}
	c.leaveRound()
	c.engine.unlock()
	return err
}

func (c *Comm) leaveRound() {
	c.running, c.overlapped, c.stepper.ctx = false, false, nil
	if c.stepper.shared != nil {
		c.stepper.returnScratch()
	}
}

func (c *Comm) breakRounds(round uint64, err error) {
	if c.engine.phase >= closing || c.revoked || c.broken != nil && c.broken.Seq <= round {
		return
	}
	c.broken = &wire.Control{Kind: wire.Broken, Seq: round, Offset: c.rank, Tag: brokenByError}
	switch peerErr, isPeer := errors.AsType[*errs.PeerError](err); {
	case isPeer && peerErr.Exited:
		c.broken.Offset, c.broken.Tag = peerErr.Rank, brokenByExit
	case isPeer:
		c.broken.Offset, c.broken.Tag = peerErr.Rank, brokenByDeath
	case errors.Is(err, errs.ErrClosed):
		c.broken.Tag = brokenByExit
	case errors.Is(err, errs.ErrCanceled):
		c.broken.Tag = brokenByCancel
	case errors.Is(err, errs.ErrMismatch):
		c.broken.Tag = brokenByMismatch
	}
	c.spreadNew()
}

// forewarn tells a rank that the call has failed, before a message to it is taken back. It would
// otherwise take the next message for that one, and blame a mismatch.
func (c *Comm) forewarn(rank int, cause error) {
	c.breakRounds(c.round, cause)
	c.tell(user{c.members[rank].peer, c.members[rank].context})
}

func (p *peer) onBroken(notice *wire.Control) {
	c := p.engine.comms[notice.Context]
	if c == nil || c.halted || c.broken != nil && c.broken.Seq <= notice.Seq {
		return
	}
	c.broken = new(*notice)
	c.spreadNew()
	if c.round >= notice.Seq {
		c.abortCollectives(c.brokenError())
	}
}

func (c *Comm) brokenError() error {
	rank := c.broken.Offset
	const broken = "this communicator's collectives are broken"
	switch c.broken.Tag {
	case brokenByDeath, brokenByExit:
		return &errs.PeerError{Rank: rank, Exited: c.broken.Tag == brokenByExit, Err: errors.New(broken)}
	case brokenByCancel:
		return fmt.Errorf("%s: one was %w on rank %d", broken, errs.ErrCanceled, rank)
	case brokenByMismatch:
		return fmt.Errorf("%s: rank %d found a %w in one", broken, rank, errs.ErrMismatch)
	}
	return fmt.Errorf("%s: one failed on rank %d", broken, rank)
}
