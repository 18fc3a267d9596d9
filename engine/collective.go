package engine

import (
	"context"
	"fmt"

	"github.com/tryst/tryst/internal/collective"
	"github.com/tryst/tryst/internal/core"
)

// Dup returns a communicator with c's ranks and messages of its own. It is collective.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) { return c.Split(ctx, 0, 0) }

// Split returns a communicator of the ranks that gave the same color, ordered by key
// and then by their rank in c. A negative color gives nil. It is collective.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	if c == nil {
		return nil, core.ErrNilComm
	}
	child, err := c.core().Split(ctx, color, key)
	return (*Comm)(child), err
}

// Barrier returns once every rank has called it.
//
// It is collective: all ranks of a communicator make such calls in the same order.
// Once one fails or is cancelled on any rank, it and the later ones fail on all.
func (c *Comm) Barrier(ctx context.Context) error {
	if c == nil {
		return core.ErrNilComm
	}
	return c.core().Collective(ctx, nil, collective.Barrier)
}

// Bcast copies root's buf into every other rank's, which has the same length. It is collective.
func Bcast[T Element](ctx context.Context, c *Comm, root int, buf []T) error {
	if c == nil {
		return core.ErrNilComm
	}
	var invalid error
	if root < 0 || root >= c.Size() {
		invalid = fmt.Errorf("%w: root %d in a communicator of %d", ErrInvalid, root, c.Size())
	}
	return c.core().Collective(ctx, invalid, func(g collective.Group) error {
		return collective.Bcast(g, root, bytesOf(buf))
	})
}

// Allreduce combines every rank's buf with op, which folds in into acc, and leaves the
// result in each. Op must be associative and commutative, and sees whole buffers.
// Every rank gets the same bits, and the same from run to run. It is collective.
func Allreduce[T Element](ctx context.Context, c *Comm, buf []T, op func(acc, in []T)) error {
	if c == nil {
		return core.ErrNilComm
	}
	var invalid error
	if op == nil {
		invalid = fmt.Errorf("%w: nil op", ErrInvalid)
	}
	return c.core().Collective(ctx, invalid, func(g collective.Group) error {
		return collective.Allreduce(g, bytesOf(buf), bytesOf(make([]T, len(buf))), func(acc, in []byte) {
			op(elements[T](acc), elements[T](in))
		})
	})
}

// Sum adds in to acc, element by element.
func Sum[T Number](acc, in []T) {
	for i, x := range in {
		acc[i] += x
	}
}

// Prod multiplies acc by in, element by element.
func Prod[T Number](acc, in []T) {
	for i, x := range in {
		acc[i] *= x
	}
}

// Min keeps the lesser of each pair of elements in acc.
func Min[T Ordered](acc, in []T) {
	for i, x := range in {
		acc[i] = min(acc[i], x)
	}
}

// Max keeps the greater of each pair of elements in acc.
func Max[T Ordered](acc, in []T) {
	for i, x := range in {
		acc[i] = max(acc[i], x)
	}
}
