// Stencil spreads heat through a plate that is cut into a 2D grid of blocks. In each step
// a rank starts the exchange of its halos, computes what needs none, and only then waits.
//
//	go build ./examples/stencil
//	tryst run -n 6 ./stencil
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/examples/stencil/heat"
)

var (
	size  = flag.Int("size", 2048, "the cells along a side of the plate")
	steps = flag.Int("steps", 100, "the number of steps")
)

func main() {
	flag.Parse()
	if err := engine.Run(context.Background(), run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *engine.Comm) error {
	block, err := heat.New(world, *size)
	if err != nil {
		return err
	}
	for range *steps {
		if err := block.Step(ctx); err != nil {
			return err
		}
	}
	meanSquare, err := block.MeanSquare(ctx)
	if err == nil && world.Rank() == 0 {
		fmt.Printf("mean square temperature %.6f; rank 0 communicated for %v\n", meanSquare, block.InCalls)
	}
	return err
}
