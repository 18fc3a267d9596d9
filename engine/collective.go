package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
)

// Dup returns a communicator with c's ranks and messages of its own. It is collective.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) { return c.Split(ctx, 0, 0) }

// Split returns a communicator of the ranks that gave the same color, ordered by key
// and then by their rank in c. A rank that gives a negative color joins none, and gets nil
// and no error. It is collective.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	if c == nil {
		return nil, errs.ErrNilComm
	}
	child, err := c.core().Split(ctx, color, key)
	return (*Comm)(child), err
}

// Barrier returns once every rank has called it. It is collective.
func (c *Comm) Barrier(ctx context.Context) error {
	if c == nil {
		return errs.ErrNilComm
	}
	return c.core().Collective(ctx, nil, collective.Named("Barrier"), collective.Barrier)
}

// Bcast copies root's buf into every other rank's, which has the same length, or else the call
// fails with [ErrMismatch]. It is collective.
func Bcast[T Element](ctx context.Context, c *Comm, root int, buf []T) error {
	if c == nil {
		return errs.ErrNilComm
	}
	return c.core().Collective(ctx, c.checkRoot(root),
		func() collective.Signature { return signature[T]("Bcast", len(buf), root) },
		func(g collective.Group) error { return collective.Bcast(g, root, bytesOf(buf)) })
}

// Allreduce combines the ranks' bufs, which have the same length, and leaves the result
// in each. Every rank gets the same bits, and so does every run with the same placement
// of ranks on hosts. Lengths that differ give [ErrMismatch]. It is collective.
//
// The function op folds its second argument into its first. It must be associative and
// commutative, and sees whole buffers unless it is [Sum], [Prod], [Min] or [Max].
func Allreduce[T Element](ctx context.Context, c *Comm, buf []T, op func(acc, in []T)) error {
	if c == nil {
		return errs.ErrNilComm
	}
	return c.core().Collective(ctx, checkOp(op),
		func() collective.Signature { return reduction("Allreduce", buf, op, NoRank) },
		func(g collective.Group) error {
			combine := func(acc, in []byte) { op(elements[T](acc), elements[T](in)) }
			return collective.Allreduce(g, bytesOf(buf), describeOp(combine, buf, op))
		})
}

// Reduce is like [Allreduce], but changes only root's buf.
func Reduce[T Element](ctx context.Context, c *Comm, root int, buf []T, op func(acc, in []T)) error {
	if c == nil {
		return errs.ErrNilComm
	}
	return c.core().Collective(ctx, cmp.Or(c.checkRoot(root), checkOp(op)),
		func() collective.Signature { return reduction("Reduce", buf, op, root) },
		func(g collective.Group) error {
			combine := func(acc, in []byte) { op(elements[T](acc), elements[T](in)) }
			return collective.Reduce(g, root, bytesOf(buf), describeOp(combine, buf, op))
		})
}

func (c *Comm) checkRoot(root int) error {
	if root < 0 || root >= c.Size() {
		return fmt.Errorf("%w: root %d in a communicator of %d", ErrInvalid, root, c.Size())
	}
	return nil
}

func checkOp[T Element](op func(acc, in []T)) error {
	if op == nil {
		return fmt.Errorf("%w: nil op", ErrInvalid)
	}
	return nil
}

// anyCount is for the calls in which the ranks' lengths may differ.
const anyCount = -1

// signature describes a call for TRYST_CHECK.
func signature[T Element](name string, count, root int) collective.Signature {
	call := fmt.Sprintf("%s of %d %v", name, count, kindOf[T]())
	if count == anyCount {
		call = fmt.Sprintf("%s of %v", name, kindOf[T]())
	}
	if root != NoRank {
		call += fmt.Sprintf(" (root %d)", root)
	}
	return collective.Signature{Call: call}
}

func reduction[T Element](name string, buf []T, op func(acc, in []T), root int) collective.Signature {
	s := signature[T](name, len(buf), root)
	s.Op = nameOf(op)
	return s
}
