// Training fits a neural network by data-parallel gradient descent. Every rank has the whole
// model and a share of each batch. As soon as the backward pass has a layer's gradient, the ranks
// start to sum it, while they go on to the layer before.
//
//	go build ./examples/training
//	tryst run -n 4 ./training
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"

	"github.com/tryst/tryst/engine"
)

const (
	depth = 4
	batch = 32
)

var (
	width = flag.Int("width", 128, "the neurons in a layer")
	steps = flag.Int("steps", 200, "the number of batches")
)

func main() {
	flag.Parse()
	if *width < 1 || *steps < 1 {
		log.Fatal("-width and -steps must be at least 1")
	}
	if err := engine.Run(context.Background(), run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *engine.Comm) error {
	losses, err := train(ctx, world, newNetwork(depth, *width), *steps)
	if err == nil && world.Rank() == 0 {
		fmt.Printf("the loss went from %.4f to %.4f in %d steps\n", losses[0], losses[len(losses)-1], len(losses))
	}
	return err
}

// train returns the loss of each step. Every rank gets the same bits of each sum, so the copies of
// the model stay equal.
func train(ctx context.Context, c *engine.Comm, n network, steps int) ([]float64, error) {
	losses := make([]float64, steps)
	var requests []engine.Request
	for step := range steps {
		inputs, targets := samples(step*batch+batch*c.Rank()/c.Size(), step*batch+batch*(c.Rank()+1)/c.Size(), n.width())
		var slopes [][]float64
		losses[step], slopes = compare(n.forward(inputs), targets)
		requests = append(requests[:0], engine.Iallreduce(c, losses[step:step+1], engine.Sum))
		for _, l := range slices.Backward(n) {
			slopes = l.backward(slopes)
			requests = append(requests, engine.Iallreduce(c, l.gradient, engine.Sum))
		}
		if err := engine.WaitAll(ctx, requests...); err != nil {
			return nil, fmt.Errorf("step %d: %w", step, err)
		}
		n.descend()
	}
	return losses, nil
}
