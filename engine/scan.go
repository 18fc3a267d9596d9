package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
)

// Scan is like [Allreduce], but leaves in each rank's buf the combination of those of ranks 0 to
// this one. Every op sees whole buffers.
func Scan[T Element](ctx context.Context, c *Comm, buf []T, op func(acc, in []T)) error {
	if c == nil {
		return errs.ErrNilComm
	}
	return c.core().Collective(ctx, checkOp(op),
		func() collective.Signature { return reduction("Scan", buf, op, NoRank) },
		func(g collective.Group) error {
			combine := func(acc, in []byte) { op(elements[T](acc), elements[T](in)) }
			return collective.Scan(g, bytesOf(buf), collective.Op{Combine: combine})
		})
}

// Exscan is like [Scan], but combines only the ranks below this one. Rank 0 gets zeros.
func Exscan[T Element](ctx context.Context, c *Comm, buf []T, op func(acc, in []T)) error {
	if c == nil {
		return errs.ErrNilComm
	}
	return c.core().Collective(ctx, checkOp(op),
		func() collective.Signature { return reduction("Exscan", buf, op, NoRank) },
		func(g collective.Group) error {
			combine := func(acc, in []byte) { op(elements[T](acc), elements[T](in)) }
			return collective.Exscan(g, bytesOf(buf), collective.Op{Combine: combine})
		})
}

// ReduceScatter is like [Allreduce], but each rank gets only its part of the result: rank r's has
// counts[r] elements, and follows that of rank r-1. It returns that part of buf, and leaves the
// rest undefined. The counts add up to len(buf), and are the same on every rank or else the call
// fails with [ErrMismatch].
func ReduceScatter[T Element](ctx context.Context, c *Comm, buf []T, counts []int, op func(acc, in []T)) ([]T, error) {
	if c == nil {
		return nil, errs.ErrNilComm
	}
	starts, invalid := startsOf(buf, counts, c.Size())
	err := c.core().Collective(ctx, cmp.Or(invalid, checkOp(op)),
		func() collective.Signature { return reduction("ReduceScatter", buf, op, NoRank) },
		func(g collective.Group) error {
			combine := func(acc, in []byte) { op(elements[T](acc), elements[T](in)) }
			return collective.ReduceScatter(g, bytesOf(buf), starts, describeOp(combine, buf, op))
		})
	if err != nil {
		return nil, err
	}
	return buf[starts[c.Rank()]/sizeOf[T]():][:counts[c.Rank()]], nil
}

// startsOf returns the offset in bytes of each rank's part of buf, and then that of its end.
func startsOf[T Element](buf []T, counts []int, ranks int) ([]int, error) {
	if len(counts) != ranks {
		return nil, fmt.Errorf("%w: %d counts for %d ranks", ErrInvalid, len(counts), ranks)
	}
	starts, end := make([]int, ranks+1), 0
	for rank, count := range counts {
		if count < 0 || count > len(buf)-end {
			return nil, fmt.Errorf("%w: counts[%d] is %d, with %d of buf's elements left", ErrInvalid, rank, count, len(buf)-end)
		}
		end += count
		starts[rank+1] = end * sizeOf[T]()
	}
	if end != len(buf) {
		return nil, fmt.Errorf("%w: counts add up to %d, and buf has %d elements", ErrInvalid, end, len(buf))
	}
	return starts, nil
}
