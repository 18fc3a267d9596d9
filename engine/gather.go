package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/sys/arena"
)

// Gather returns, on root, every rank's out, joined in order of rank. The parts may differ
// in length. Other ranks get an empty slice. It is collective.
//
// The result reuses the slice in if that has the capacity, and is a new one if not, so in may
// be nil. Unless counts is nil it needs an element for each rank, and receives the parts' lengths.
func Gather[T Element](ctx context.Context, c *Comm, root int, out, in []T, counts []int) ([]T, error) {
	if c == nil {
		return in[:0], errs.ErrNilComm
	}
	invalid, j := c.checkRoot(root), &joined[T]{in[:0], counts}
	if root == c.Rank() {
		invalid, out = c.checkCounts(counts), j.apart(out)
	}
	return j.result(c.core().Collective(ctx, invalid,
		func() collective.Signature { return signature[T]("Gather", anyCount, root) },
		func(g collective.Group) error { return collective.Gather(g, root, bytesOf(out), j.join) }))
}

// Allgather is like [Gather], but every rank gets the result.
func Allgather[T Element](ctx context.Context, c *Comm, out, in []T, counts []int) ([]T, error) {
	if c == nil {
		return in[:0], errs.ErrNilComm
	}
	j := &joined[T]{in[:0], counts}
	return j.result(c.core().Collective(ctx, c.checkCounts(counts),
		func() collective.Signature { return signature[T]("Allgather", anyCount, NoRank) },
		func(g collective.Group) error { return collective.Allgather(g, bytesOf(j.apart(out)), j.join) }))
}

// Scatter returns, on each rank r, root's out[r]. Root gives a part for each rank, of any
// length; other ranks' out is ignored. The result reuses in as in [Gather]. It is collective.
func Scatter[T Element](ctx context.Context, c *Comm, root int, out [][]T, in []T) ([]T, error) {
	if c == nil {
		return in[:0], errs.ErrNilComm
	}
	invalid, j := c.checkRoot(root), &joined[T]{in: in[:0]}
	if root == c.Rank() {
		invalid = c.checkParts("out", len(out))
	}
	return j.result(c.core().Collective(ctx, invalid,
		func() collective.Signature { return signature[T]("Scatter", anyCount, root) },
		func(g collective.Group) error {
			return collective.Scatter(g, root, func(rank int) []byte { return bytesOf(out[rank]) }, j.join)
		}))
}

// Alltoall returns, on each rank r, every rank's out[r], joined as by [Gather]. Each rank
// gives a part for each rank, of any length. It is collective.
func Alltoall[T Element](ctx context.Context, c *Comm, out [][]T, in []T, counts []int) ([]T, error) {
	if c == nil {
		return in[:0], errs.ErrNilComm
	}
	j := &joined[T]{in[:0], counts}
	for _, part := range out {
		if j.overlaps(part) {
			out = j.allApart(out)
			break
		}
	}
	invalid := c.checkParts("out", len(out))
	if invalid == nil && counts != nil {
		invalid = c.checkCounts(counts)
	}
	return j.result(c.core().Collective(ctx, invalid,
		func() collective.Signature { return signature[T]("Alltoall", anyCount, NoRank) },
		func(g collective.Group) error {
			return collective.Alltoall(g, func(rank int) []byte { return bytesOf(out[rank]) }, j.join)
		}))
}

// AlltoallInto is [Alltoall] for ranks that know what they will get: rank r's part goes straight into
// in[r], which has that part's length, or else the call fails with [ErrMismatch]. The parts of in
// must not overlap each other. A part of out may overlap them, at the cost of a copy.
func AlltoallInto[T Element](ctx context.Context, c *Comm, out, in [][]T) error {
	if c == nil {
		return errs.ErrNilComm
	}
	return c.core().Collective(ctx, cmp.Or(c.checkParts("out", len(out)), c.checkParts("in", len(in))),
		func() collective.Signature { return signature[T]("AlltoallInto", anyCount, NoRank) },
		func(g collective.Group) error {
			out := apartFrom(in, out)
			return collective.AlltoallInto(g,
				func(rank int) []byte { return bytesOf(out[rank]) }, func(rank int) []byte { return bytesOf(in[rank]) })
		})
}

// apartFrom returns out, with copies in place of the parts that overlap one of in.
func apartFrom[T Element](in, out [][]T) [][]T {
	var apart [][]T
	for rank, part := range out {
		if slices.ContainsFunc(in, func(other []T) bool { return overlap(part, other) }) {
			if apart == nil {
				apart = slices.Clone(out)
			}
			apart[rank] = slices.Clone(part)
		}
	}
	if apart == nil {
		return out
	}
	return apart
}

func (c *Comm) checkParts(name string, parts int) error {
	if parts != c.Size() {
		return fmt.Errorf("%w: %s has %d parts for %d ranks", ErrInvalid, name, parts, c.Size())
	}
	return nil
}

func (c *Comm) checkCounts(counts []int) error {
	if counts != nil && len(counts) < c.Size() {
		return fmt.Errorf("%w: counts has room for %d of %d ranks", ErrInvalid, len(counts), c.Size())
	}
	return nil
}

// joined is the result of a call.
type joined[T Element] struct {
	in     []T
	counts []int
}

// join is a collective.Result.
func (j *joined[T]) join(lengths []int, size int) ([]byte, error) {
	for rank, length := range lengths {
		if length%sizeOf[T]() != 0 {
			return nil, fmt.Errorf("%w: a part of %d bytes is no multiple of the element size, %d", ErrMismatch, length, sizeOf[T]())
		}
		if j.counts != nil {
			j.counts[rank] = length / sizeOf[T]()
		}
	}
	switch n := size / sizeOf[T](); {
	case n <= cap(j.in):
		j.in = j.in[:n]
	case size > arena.MachineMemory():
		return nil, fmt.Errorf("%w: the result has %d bytes, which is more than this machine's memory", ErrLimit, size)
	default:
		j.in = make([]T, n)
	}
	return bytesOf(j.in), nil
}

func (j *joined[T]) overlaps(out []T) bool { return overlap(out, j.in[:cap(j.in)]) }

// apart returns out, or a copy of it if the result could overwrite it.
func (j *joined[T]) apart(out []T) []T {
	if j.overlaps(out) {
		return slices.Clone(out)
	}
	return out
}

func (j *joined[T]) allApart(parts [][]T) [][]T {
	parts = slices.Clone(parts)
	for i, part := range parts {
		parts[i] = j.apart(part)
	}
	return parts
}

func (j *joined[T]) result(err error) ([]T, error) {
	if err != nil {
		return j.in[:0], err
	}
	return j.in, nil
}
