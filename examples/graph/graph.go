// Package graph cuts a graph's adjacency matrix into a 2D grid of blocks, one for each
// rank. A rank then talks only to its row and its column of the grid, and the edges of a
// hub are shared by a whole column.
//
// It is a part of the bfs and eigen examples, not API.
package graph

import (
	"context"
	"errors"
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tryst/tryst/engine"
)

// ScaleFree makes up the same edges on every rank. A few vertices, the lowest, have very
// many: the degrees follow a power law with an exponent of 2.5.
func ScaleFree(vertices, edges int) iter.Seq2[int, int] {
	return func(yield func(u, v int) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		pick := func() int { return int(float64(vertices) * math.Pow(random.Float64(), 3)) }
		for range edges {
			if u, v := pick(), pick(); u != v && !yield(u, v) {
				return
			}
		}
	}
}

// A Block is one rank's part of an undirected graph.
//
// Of p ranks, rank v%p owns vertex v, in its slot v/p. An edge from u to v lies in the
// column of u's owner and the row of v's owner. Within a row or a column, a vertex has
// the index owner*Slots + slot, where owner is the rank in that communicator.
type Block struct {
	World, Row, Column *engine.Comm
	// Slots is the same on all ranks. A slot with no vertex has no edges.
	Slots int
	// Edges has, by index in the column, the neighbours' indices in the row.
	Edges [][]int32
}

// Partition keeps this rank's share of the edges, once each. It is collective.
func Partition(ctx context.Context, world *engine.Comm, vertices int, edges iter.Seq2[int, int]) (*Block, error) {
	ranks, across := world.Size(), 1
	for n := 2; n*n <= ranks; n++ {
		if ranks%n == 0 {
			across = n
		}
	}
	y, x := world.Rank()/across, world.Rank()%across
	row, rowErr := world.Split(ctx, y, x)
	column, columnErr := world.Split(ctx, x, y)
	b := &Block{World: world, Row: row, Column: column, Slots: (vertices + ranks - 1) / ranks}
	if err := errors.Join(rowErr, columnErr); err != nil {
		return nil, errors.Join(err, b.Close(ctx))
	}

	b.Edges = make([][]int32, column.Size()*b.Slots)
	keep := func(u, v int) {
		if from, to := u%ranks, v%ranks; from%across == x && to/across == y {
			i := from/across*b.Slots + u/ranks
			b.Edges[i] = append(b.Edges[i], int32(to%across*b.Slots+v/ranks))
		}
	}
	for u, v := range edges {
		keep(u, v)
		keep(v, u)
	}
	for i, neighbours := range b.Edges {
		slices.Sort(neighbours)
		b.Edges[i] = slices.Compact(neighbours)
	}
	return b, nil
}

// Vertex returns the one in a slot of this rank.
func (b *Block) Vertex(slot int) int { return slot*b.World.Size() + b.World.Rank() }

// Close closes the row and the column.
func (b *Block) Close(ctx context.Context) error {
	return errors.Join(b.Row.Close(ctx), b.Column.Close(ctx))
}
