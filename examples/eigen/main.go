// Eigen finds the leading eigenvalue of a scale-free graph by power iteration. The matrix
// is partitioned in 2D: each product gathers the vector along a column of ranks, and sums
// the results along a row.
//
//	go build ./examples/eigen
//	tryst run -n 6 ./eigen
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"slices"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/examples/graph"
)

const (
	tolerance     = 1e-10
	maxIterations = 10_000
)

var vertices = flag.Int("vertices", 200_000, "the number of vertices")

func main() {
	flag.Parse()
	if *vertices < 1 {
		log.Fatal("-vertices must be at least 1")
	}
	if err := engine.Run(context.Background(), run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *engine.Comm) error {
	block, err := graph.Partition(ctx, world, *vertices, graph.ScaleFree(*vertices, 8**vertices))
	if err != nil {
		return err
	}
	value, err := leadingEigenvalue(ctx, block)
	if err == nil && world.Rank() == 0 {
		fmt.Printf("leading eigenvalue %.6f\n", value)
	}
	return errors.Join(err, block.Close(ctx))
}

// leadingEigenvalue returns the length to which the matrix stretches a unit vector, once
// that has settled.
func leadingEigenvalue(ctx context.Context, b *graph.Block) (value float64, err error) {
	x := slices.Repeat([]float64{1 / math.Sqrt(float64(b.World.Size()*b.Slots))}, b.Slots)
	product := make([]float64, b.Row.Size()*b.Slots)
	out := slices.Collect(slices.Chunk(product, b.Slots)) // by owner
	var gathered, shares []float64
	for range maxIterations {
		if gathered, err = engine.Allgather(ctx, b.Column, x, gathered, nil); err != nil {
			return 0, err
		}
		clear(product)
		for u, neighbours := range b.Edges {
			for _, v := range neighbours {
				product[v] += gathered[u]
			}
		}
		if shares, err = engine.Alltoall(ctx, b.Row, out, shares, nil); err != nil {
			return 0, err
		}
		clear(x)
		for share := range slices.Chunk(shares, b.Slots) {
			engine.Sum(x, share)
		}

		squares := []float64{0}
		for _, element := range x {
			squares[0] += element * element
		}
		if err := engine.Allreduce(ctx, b.World, squares, engine.Sum); err != nil {
			return 0, err
		}
		// Allreduce gives all ranks the same bits, so they all stop together.
		length := math.Sqrt(squares[0])
		if math.Abs(length-value) <= tolerance*length {
			return length, nil
		}
		value = length
		for i := range x {
			x[i] /= length
		}
	}
	return 0, fmt.Errorf("the eigenvalue has not settled after %d iterations", maxIterations)
}
