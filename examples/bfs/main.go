// Bfs searches a scale-free graph breadth first. The graph is partitioned in 2D: each level
// gathers the frontier along a column of ranks, and hands its neighbours out along a row.
//
//	go build ./examples/bfs
//	tryst run -n 6 ./bfs
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/examples/graph"
)

const unreached = -1

var (
	vertices = flag.Int("vertices", 200_000, "the number of vertices")
	source   = flag.Int("source", 1000, "the vertex to start from")
)

func main() {
	flag.Parse()
	if *source < 0 || *source >= *vertices {
		log.Fatal("-source must be at least 0, and below -vertices")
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
	_, levels, err := search(ctx, block, *source)
	if err == nil && world.Rank() == 0 {
		fmt.Println("vertices at each distance:", levels)
	}
	return errors.Join(err, block.Close(ctx))
}

// search returns the distance of the vertex in each slot, and the size of each level.
func search(ctx context.Context, b *graph.Block, source int) (distances, levels []int, err error) {
	distances = slices.Repeat([]int{unreached}, b.Slots)
	var arrived, frontier, gathered []int32
	if slot := source / b.World.Size(); b.Vertex(slot) == source {
		arrived = append(arrived, int32(slot))
	}
	out := make([][]int32, b.Row.Size())
	told := make([]bool, b.Row.Size()*b.Slots) // an owner need hear of a vertex only once
	for {
		frontier = frontier[:0]
		for _, slot := range arrived {
			if distances[slot] == unreached {
				distances[slot] = len(levels)
				frontier = append(frontier, int32(b.Column.Rank()*b.Slots)+slot)
			}
		}
		size := []int{len(frontier)}
		if err := engine.Allreduce(ctx, b.World, size, engine.Sum); err != nil || size[0] == 0 {
			return distances, levels, err
		}
		levels = append(levels, size[0])

		if gathered, err = engine.Allgather(ctx, b.Column, frontier, gathered, nil); err != nil {
			return nil, nil, err
		}
		for owner := range out {
			out[owner] = out[owner][:0]
		}
		for _, u := range gathered {
			for _, v := range b.Edges[u] {
				if owner := int(v) / b.Slots; !told[v] {
					told[v], out[owner] = true, append(out[owner], v%int32(b.Slots))
				}
			}
		}
		if arrived, err = engine.Alltoall(ctx, b.Row, out, arrived, nil); err != nil {
			return nil, nil, err
		}
	}
}
