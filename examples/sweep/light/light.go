// Package light follows slanting sunlight through a cloudy sky, of which each rank has a
// strip of columns. A cell is lit by the cell above and by the one on the sun's side, so
// the work moves through the ranks as a wavefront. Cells in a cloud take more of it.
//
// It is a part of the sweep example, not API. bench/compare/twin/sweep.c repeats it for MPI.
package light

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tryst/tryst/engine"
)

const (
	// blockRows is how many rows a rank finishes before it passes their light on.
	// More of them make fewer messages, but the next rank starts later.
	blockRows = 64
	lightTag  = 0
)

// A Direction is that in which light crosses the columns.
type Direction int

// The directions.
const (
	Eastward Direction = 1
	Westward Direction = -1
)

// A Strip is one rank's part of the sky.
type Strip struct {
	// InCalls is the time that this rank has spent communicating.
	InCalls time.Duration

	comm             *engine.Comm
	rows, left, cols int
	absorbed         []float64 // by each cell
}

// New cuts a sky into strips.
func New(c *engine.Comm, rows, cols int) (*Strip, error) {
	if rows < 1 || cols < 1 {
		return nil, fmt.Errorf("a sky of %d×%d cells is empty", rows, cols)
	}
	s := &Strip{comm: c, rows: rows, left: c.Rank() * cols / c.Size()}
	s.cols = (c.Rank()+1)*cols/c.Size() - s.left
	s.absorbed = make([]float64, rows*s.cols)
	return s, nil
}

// Sweep lets the sun shine once.
func (s *Strip) Sweep(ctx context.Context, d Direction) error {
	upstream, downstream := s.neighbour(-d), s.neighbour(d)
	above := slices.Repeat([]float64{sunlight}, s.cols*bands)
	beside := make([]float64, blockRows*bands)
	for top := 0; top < s.rows; top += blockRows {
		rows := min(blockRows, s.rows-top)
		beside = beside[:rows*bands]
		if upstream == engine.NoRank {
			for i := range beside {
				beside[i] = sunlight
			}
		}
		start := time.Now()
		if _, err := engine.Recv(ctx, s.comm, upstream, lightTag, beside); err != nil {
			return err
		}
		s.InCalls += time.Since(start)

		for i := range rows {
			for j := range s.cols {
				if d == Westward {
					j = s.cols - 1 - j
				}
				s.absorbed[(top+i)*s.cols+j] += cross(thickness(top+i, s.left+j), above[j*bands:], beside[i*bands:])
			}
		}

		// A plain Send will do: if the next rank is still in a cloud, tryst can stage the
		// message and this one goes on.
		start = time.Now()
		if err := engine.Send(ctx, s.comm, downstream, lightTag, beside); err != nil {
			return err
		}
		s.InCalls += time.Since(start)
	}
	return nil
}

func (s *Strip) neighbour(d Direction) int {
	if rank := s.comm.Rank() + int(d); rank >= 0 && rank < s.comm.Size() {
		return rank
	}
	return engine.NoRank
}

// Absorbed returns the energy that the whole sky has taken up. It is collective.
func (s *Strip) Absorbed(ctx context.Context) (float64, error) {
	total := []float64{0}
	for _, energy := range s.absorbed {
		total[0] += energy
	}
	start := time.Now()
	err := engine.Allreduce(ctx, s.comm, total, engine.Sum)
	s.InCalls += time.Since(start)
	return total[0], err
}
