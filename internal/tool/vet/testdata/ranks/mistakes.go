// Package main has programs whose ranks must fit together. A line without a want comment must draw no report.
package main

import (
	"context"
	"errors"
	"flag"
	"log"

	"github.com/tryst/tryst/engine"
)

const long = 4096

var (
	ctx   context.Context
	steps = flag.Int("steps", 100, "")
	cells = flag.Int("cells", long, "")
)

func main() {
	world, err := engine.Init(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer world.Close(ctx)
	world.Barrier(ctx)
	if world.Rank() == 0 {
		world.Barrier(ctx) // want `^rank 0 reaches this Barrier, but rank 1 makes no call to match it`
	}
	engine.Run(ctx, func(ctx context.Context, world *engine.Comm) error {
		if world.Rank() != 0 {
			return nil
		}
		return engine.Bcast(ctx, world, 0, []int{1}) // want `rank 0 reaches this Bcast`
	})
}

type solver struct {
	comm *engine.Comm
	rank int
}

func (s *solver) root() bool { return s.rank == 0 }

func (s *solver) residual() error {
	return engine.Allreduce(ctx, s.comm, []float64{1}, engine.Sum) // want `rank 0 reaches this Allreduce`
}

func collectiveInAHelper(c *engine.Comm) error {
	s := &solver{c, c.Rank()}
	for step := range *steps {
		if err := engine.Allreduce(ctx, c, []int{1}, engine.Max); err != nil {
			return err
		}
		if s.root() && step%10 == 0 {
			if err := s.residual(); err != nil {
				return err
			}
		}
	}
	return nil
}

func differentCollectives(c *engine.Comm, buf []int) {
	switch c.Rank() {
	case 0:
		engine.Bcast(ctx, c, 0, buf) // want `rank 0 reaches this Bcast`
	default:
		engine.Recv(ctx, c, 0, 0, buf)
	}
}

func onlyTheRowsRoot(world *engine.Comm, buf []int) {
	row, _ := world.Split(ctx, world.Rank()/4, 0)
	if row.Rank() == 0 {
		engine.Reduce(ctx, row, 0, buf, engine.Sum) // want `rank 0 reaches this Reduce`
	}
}

func collectiveTypes(c *engine.Comm) {
	if c.Rank() == 0 {
		engine.Bcast(ctx, c, 0, []int32{1}) // want `rank 0 calls Bcast with int32 here, but rank 1 calls it with int64`
	} else {
		engine.Bcast(ctx, c, 0, []int64{1})
	}
}

func headToHead(c *engine.Comm) error {
	if c.Size() != 2 {
		return errors.New("needs two ranks")
	}
	out, in := make([]float64, long), make([]float64, long)
	if err := engine.Send(ctx, c, 1-c.Rank(), 0, out); err != nil { // want `rank 0 waits in this Send for rank 1, which itself waits in the Send on line 94`
		return err
	}
	_, err := engine.Recv(ctx, c, 1-c.Rank(), 0, in)
	return err
}

func shift(c *engine.Comm, to, from int, out, in []float64) {
	engine.Send(ctx, c, to, 0, out) // want `rank 0 waits in this Send`
	engine.Recv(ctx, c, from, 0, in)
}

func ring(c *engine.Comm) {
	rank, size := c.Rank(), c.Size()
	for range *steps {
		shift(c, (rank+1)%size, (rank+size-1)%size, make([]float64, *cells), make([]float64, *cells))
	}
}

func allSendFirst(c *engine.Comm, buf []int) {
	for peer := 0; peer < c.Size(); peer++ {
		if peer != c.Rank() {
			engine.Ssend(ctx, c, peer, 0, buf) // want `rank 0 waits in this Ssend`
		}
	}
	for range c.Size() - 1 {
		engine.Recv(ctx, c, engine.AnySource, 0, buf)
	}
}

func wrongTag(c *engine.Comm, buf []int) {
	if c.Rank() != 0 {
		engine.Send(ctx, c, 0, 1, buf) // want `rank 1 sends with tag 1 here, but rank 0 receives from it with tag 2`
		return
	}
	for range c.Size() - 1 {
		engine.Recv(ctx, c, engine.AnySource, 2, buf)
	}
}

func wrongDirection(c *engine.Comm, a, b, x, y []int) {
	left, right := c.Rank()-1, c.Rank()+1
	if left < 0 {
		left = engine.NoRank
	}
	if right == c.Size() {
		right = engine.NoRank
	}
	engine.Sendrecv(ctx, c, right, 1, a, left, 2, x) // want `rank 0 sends with tag 1 here`
	engine.Sendrecv(ctx, c, left, 3, b, right, 3, y)
}

func wrongType(c *engine.Comm) {
	if c.Rank() == 0 {
		engine.Send(ctx, c, 1, 0, []int{3})
		engine.Send(ctx, c, 1, 1, make([]float64, 3))
	} else if c.Rank() == 1 {
		engine.Recv(ctx, c, 0, 0, make([]int, 1))
		engine.Recv(ctx, c, 0, 1, make([]float32, 3)) // want `rank 1 receives float32 here, but rank 0 sends float64`
	}
}
