// Package library has functions whose callers are unknown, and may have the other side of their messages.
package library

import (
	"context"

	"github.com/tryst/tryst/engine"
)

type Grid struct{ comm *engine.Comm }

func (g *Grid) Total(ctx context.Context, total []float64) error {
	if g.comm.Rank() > 0 {
		return nil
	}
	return engine.Allreduce(ctx, g.comm, total, engine.Sum) // want `rank 0 reaches this Allreduce`
}

func Publish(ctx context.Context, c *engine.Comm, buf []int) {
	if c.Rank() == 0 {
		engine.Bcast(ctx, c, 0, buf)
	}
}

func Subscribe(ctx context.Context, c *engine.Comm, buf []int) { engine.Bcast(ctx, c, 0, buf) }

func Ask(ctx context.Context, c *engine.Comm) {
	buf := make([]float64, 4096)
	engine.Send(ctx, c, 1-c.Rank(), 0, buf)
	engine.Recv(ctx, c, 1-c.Rank(), 0, buf)
}

func greet(ctx context.Context, c *engine.Comm) {
	if c.Rank() == 0 {
		engine.Send(ctx, c, 1, 0, []rune("hello"))
	} else if c.Rank() == 1 {
		engine.Recv(ctx, c, 0, 0, make([]byte, 20)) // want `rank 1 receives uint8 here, but rank 0 sends int32`
	}
}
