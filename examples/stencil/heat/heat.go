// Package heat spreads heat through a square plate, of which each rank has a block.
// Showers of particles hit the plate at random, so a rank's work varies from step to step.
//
// It is a part of the stencil example, not API. bench/compare/twin/stencil.c repeats it for MPI.
package heat

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tryst/tryst/engine"
)

// The sides of a block. A side's opposite is side^1.
const (
	north = iota
	south
	west
	east
	sides
)

// A Block is one rank's part of the plate.
type Block struct {
	// InCalls is the time that this rank has spent communicating.
	InCalls time.Duration

	comm                  *engine.Comm
	size, step            int
	top, left, rows, cols int
	neighbours            [sides]int
	cells, next           []float64 // with a halo of one cell all round
	out, in               [sides][]float64
}

// New cuts a plate of size×size cells into a grid of blocks that is as square as can be.
func New(c *engine.Comm, size int) (*Block, error) {
	across := 1
	for n := 2; n*n <= c.Size(); n++ {
		if c.Size()%n == 0 {
			across = n
		}
	}
	down, y, x := c.Size()/across, c.Rank()/across, c.Rank()%across
	if size < down {
		return nil, fmt.Errorf("%d×%d ranks need a plate of size %d or more", down, across, down)
	}
	b := &Block{comm: c, size: size, top: y * size / down, left: x * size / across}
	b.rows, b.cols = (y+1)*size/down-b.top, (x+1)*size/across-b.left

	// Messages to and from NoRank do nothing, so the halo at the plate's edge stays cold.
	rankAt := func(y, x int) int {
		if y < 0 || y == down || x < 0 || x == across {
			return engine.NoRank
		}
		return y*across + x
	}
	b.neighbours = [sides]int{rankAt(y-1, x), rankAt(y+1, x), rankAt(y, x-1), rankAt(y, x+1)}
	for side := west; side <= east; side++ {
		b.out[side], b.in[side] = make([]float64, b.rows), make([]float64, b.rows)
	}
	b.cells = make([]float64, (b.rows+2)*(b.cols+2))
	for i := 1; i <= b.rows; i++ {
		for j := range b.row(i) {
			b.row(i)[j] = initial(b.top+i-1, b.left+j)
		}
	}
	b.next = slices.Clone(b.cells)
	return b, nil
}

func (b *Block) at(i, j int) int { return i*(b.cols+2) + j }

// row leaves out the halo's columns. The block's own rows count from 1.
func (b *Block) row(i int) []float64 { return b.cells[b.at(i, 1):][:b.cols] }

// Step does all that needs no halo while the halos travel.
func (b *Block) Step(ctx context.Context) error {
	// Rows travel from and to where they lie; columns have to be packed.
	b.out[north], b.in[north] = b.row(1), b.row(0)
	b.out[south], b.in[south] = b.row(b.rows), b.row(b.rows+1)
	for i := range b.rows {
		b.out[west][i], b.out[east][i] = b.cells[b.at(i+1, 1)], b.cells[b.at(i+1, b.cols)]
	}

	var requests [2 * sides]engine.Request
	start := time.Now()
	for side, rank := range b.neighbours {
		requests[side] = engine.Irecv(b.comm, rank, side^1, b.in[side])
	}
	for side, rank := range b.neighbours {
		requests[sides+side] = engine.Isend(b.comm, rank, side, b.out[side])
	}
	b.InCalls += time.Since(start)

	b.spread(2, b.rows-1, 2, b.cols-1)
	deposits := make(map[int]float64, showersPerStep)
	for _, s := range showers(b.size, b.step) {
		if i, j := s.row-b.top, s.col-b.left; i >= 0 && i < b.rows && j >= 0 && j < b.cols {
			deposits[b.at(i+1, j+1)] += s.energy()
		}
	}

	start = time.Now()
	if err := engine.WaitAll(ctx, requests[:]...); err != nil {
		return err
	}
	b.InCalls += time.Since(start)

	for i := range b.rows {
		b.cells[b.at(i+1, 0)], b.cells[b.at(i+1, b.cols+1)] = b.in[west][i], b.in[east][i]
	}
	b.spread(1, 1, 1, b.cols)
	b.spread(b.rows, b.rows, 1, b.cols)
	b.spread(1, b.rows, 1, 1)
	b.spread(1, b.rows, b.cols, b.cols)
	for cell, energy := range deposits {
		b.next[cell] += energy
	}
	b.cells, b.next = b.next, b.cells
	b.step++
	return nil
}

// spread gives each cell of a rectangle, bounds included, the mean of itself and its neighbours.
func (b *Block) spread(top, bottom, left, right int) {
	n := max(right-left+1, 0)
	for i := top; i <= bottom; i++ {
		from := func(di, dj int) []float64 { return b.cells[b.at(i+di, left+dj):] }
		above, below, before, after, here := from(-1, 0)[:n], from(1, 0)[:n], from(0, -1)[:n], from(0, 1)[:n], from(0, 0)[:n]
		next := b.next[b.at(i, left):][:n]
		for j := range next {
			next[j] = 0.2 * (above[j] + below[j] + before[j] + after[j] + here[j])
		}
	}
}

// MeanSquare returns that of the whole plate's temperatures. It is collective.
func (b *Block) MeanSquare(ctx context.Context) (float64, error) {
	sum := 0.0
	for i := 1; i <= b.rows; i++ {
		for _, t := range b.row(i) {
			sum += t * t
		}
	}
	total, start := []float64{sum}, time.Now()
	err := engine.Allreduce(ctx, b.comm, total, engine.Sum)
	b.InCalls += time.Since(start)
	return total[0] / float64(b.size*b.size), err
}
