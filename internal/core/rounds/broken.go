package rounds

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
)

// A Broken notice has the first broken round in Seq, the rank to blame in Offset, and one of these in Tag.
const (
	byError = iota
	byCancel
	byDeath
	byExit
	byMismatch
)

func newNotice(round uint64, rank int, err error) *wire.Control {
	notice := &wire.Control{Kind: wire.Broken, Seq: round, Offset: rank, Tag: byError}
	switch peerErr, isPeer := errors.AsType[*errs.PeerError](err); {
	case isPeer && peerErr.Exited:
		notice.Offset, notice.Tag = peerErr.Rank, byExit
	case isPeer:
		notice.Offset, notice.Tag = peerErr.Rank, byDeath
	case errors.Is(err, errs.ErrClosed):
		notice.Tag = byExit
	case errors.Is(err, errs.ErrCanceled):
		notice.Tag = byCancel
	case errors.Is(err, errs.ErrMismatch):
		notice.Tag = byMismatch
	}
	return notice
}

func errorOf(notice *wire.Control) error {
	const broken = "this communicator's collectives are broken"
	switch rank := notice.Offset; notice.Tag {
	case byDeath, byExit:
		return &errs.PeerError{Rank: rank, Exited: notice.Tag == byExit, Err: errors.New(broken)}
	case byCancel:
		return fmt.Errorf("%s: one was %w on rank %d", broken, errs.ErrCanceled, rank)
	case byMismatch:
		return fmt.Errorf("%s: rank %d found a %w in one", broken, rank, errs.ErrMismatch)
	default:
		return fmt.Errorf("%s: one failed on rank %d", broken, rank)
	}
}

func (q *Queue) isBroken(round uint64) bool { return q.Broken != nil && q.Broken.Seq <= round }

// Barred returns why the call with this tag cannot go on, if that is so.
func (q *Queue) Barred(tag int) error { return q.barred(q.Round(tag)) }

func (q *Queue) barred(round uint64) error {
	err := q.comm.Halted()
	if err == nil && q.isBroken(round) {
		return errorOf(q.Broken)
	}
	return err
}

func (q *Queue) breakFrom(round uint64, cause error) {
	if !q.isBroken(round) && !q.comm.Silent() {
		q.Broken = newNotice(round, q.comm.Rank(), cause)
		q.comm.Spread()
	}
}

// Break tells the other ranks that the call with this tag is about to fail. It aborts nothing.
func (q *Queue) Break(tag int, cause error) { q.breakFrom(q.Round(tag), cause) }

// BreakLater breaks the calls that have yet to be made.
func (q *Queue) BreakLater(cause error) { q.breakFrom(q.last+1, cause) }

// Cancel gives up the pending call with this tag, and with it all later ones.
func (q *Queue) Cancel(tag int, cause error) {
	round := q.Round(tag)
	for n := q.pending.First(); n != nil; n = n.Next() {
		if c := n.Value; c.round == round {
			c.cause = cmp.Or(c.cause, cause)
			break
		}
	}
	q.breakFrom(round, cause)
	q.comm.Abort(round, round, cause)
	q.stop()
}

// Hear takes a Broken notice from another rank.
func (q *Queue) Hear(notice *wire.Control) {
	if q.comm.Halted() == nil && !q.isBroken(notice.Seq) {
		q.Broken = new(*notice)
		q.comm.Spread()
		q.stop()
	}
}

// stop ends the calls that cannot go on: at once if they wait for their turn, and else by way of their messages.
func (q *Queue) stop() {
	if q.pending.Len() == 0 {
		return
	}
	if q.Broken != nil {
		q.comm.Abort(q.Broken.Seq, math.MaxUint64, q.barred(q.Broken.Seq))
	}
	for _, c := range q.pending.AppendTo(nil) {
		switch err := cmp.Or(c.cause, q.barred(c.round)); {
		case c.started || err == nil:
		case c.request != nil:
			c.end(err)
		default:
			c.start() // Its caller finds the error.
		}
	}
	q.admit()
}
