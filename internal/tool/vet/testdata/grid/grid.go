// Package grid is imported by the programs in ../ranks.
package grid

import (
	"context"

	"github.com/tryst/tryst/engine"
)

type Grid struct{ comm *engine.Comm }

func New(c *engine.Comm) *Grid { return &Grid{c} }

func (g *Grid) Total(ctx context.Context) error {
	return engine.Allreduce(ctx, g.comm, []int{1}, engine.Sum)
}

func (g *Grid) TotalIf(ctx context.Context, wanted bool) error {
	if !wanted {
		return nil
	}
	return g.comm.Barrier(ctx)
}

type Owner struct{ comm *engine.Comm }

func Own(c *engine.Comm) *Owner { return &Owner{comm: c} }

func (o *Owner) Stop(ctx context.Context) error { return o.comm.Close(ctx) }
