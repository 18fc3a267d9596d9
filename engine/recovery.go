package engine

import (
	"context"

	"github.com/tryst/tryst/internal/core/errs"
)

// Failed returns the ranks of c that this rank knows to have died, in order. Ranks that
// left by Close are not listed. Word of a death soon reaches every rank; one that any rank
// knew of when it called [Comm.Agree] or [Comm.Shrink] is known to all once that returns.
func (c *Comm) Failed() []int {
	if c == nil {
		return nil
	}
	return c.core().Failed()
}

// Revoke makes the pending and later calls on c, on all of its ranks, give [ErrRevoked].
// It is how a rank that has seen a failure frees those that wait for it. Any rank may
// call it, at any time; it does not wait. A transfer that is already matched ends as
// usual, and [Comm.Agree], [Comm.Shrink] and [Comm.Close] still work.
func (c *Comm) Revoke() {
	if c != nil {
		c.core().Revoke()
	}
}

// Agree returns whether ok was true on every rank that took part. All ranks that return
// get the same answer, whichever die or leave before or during the call.
//
// Every living rank must make the same sequence of calls of Agree and Shrink, however
// many of c's other collectives it has made. If ctx ends first, this rank's vote still
// counts, and the other collectives are broken as by any cancelled one.
func (c *Comm) Agree(ctx context.Context, ok bool) (bool, error) {
	if c == nil {
		return false, errs.ErrNilComm
	}
	return c.core().Agree(ctx, ok)
}

// Shrink returns a new communicator of the living ranks of c, in the same order. It is
// called like [Comm.Agree], and gives the same group everywhere. A rank that dies during
// the call may be in that group, where it has then failed.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	if c == nil {
		return nil, errs.ErrNilComm
	}
	child, err := c.core().Shrink(ctx)
	return (*Comm)(child), err
}
