package heat

import (
	"fmt"
	"math"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// serial returns the whole plate after some steps, by row and column.
func serial(size, steps int) func(row, col int) float64 {
	at := initial
	for step := range steps {
		old := func(row, col int) float64 {
			if min(row, col) < 0 || max(row, col) == size {
				return 0
			}
			return at(row, col)
		}
		cells := make([]float64, size*size)
		for n := range cells {
			i, j := n/size, n%size
			cells[n] = (old(i-1, j) + old(i+1, j) + old(i, j-1) + old(i, j+1) + old(i, j)) / 5
		}
		for _, s := range showers(size, step) {
			cells[s.row*size+s.col] += s.energy()
		}
		at = func(row, col int) float64 { return cells[row*size+col] }
	}
	return at
}

func TestBlocksMatchTheSerialPlate(t *testing.T) {
	const steps = 12
	for _, test := range []struct{ ranks, size int }{{1, 1}, {1, 23}, {2, 23}, {6, 23}, {7, 23}, {9, 23}, {9, 3}} {
		t.Run(fmt.Sprintf("%+v", test), func(t *testing.T) {
			want, meanSquare := serial(test.size, steps), 0.0
			for n := range test.size * test.size {
				meanSquare += math.Pow(want(n/test.size, n%test.size)/float64(test.size), 2)
			}
			enginetest.Run(t, test.ranks, func(t *testing.T, c *engine.Comm) {
				b, err := New(c, test.size)
				for step := 0; step < steps && err == nil; step++ {
					err = b.Step(t.Context())
				}
				if err != nil {
					t.Fatal(err)
				}
				for i := range b.rows {
					for j, got := range b.row(i + 1) {
						if want := want(b.top+i, b.left+j); math.Abs(got-want) > 1e-12 {
							t.Fatalf("cell %d, %d is %v, want %v", b.top+i, b.left+j, got, want)
						}
					}
				}
				if got, err := b.MeanSquare(t.Context()); err != nil || math.Abs(got-meanSquare) > 1e-9 {
					t.Errorf("the mean square is %v, %v; want %v", got, err, meanSquare)
				}
			})
		})
	}
}

func TestAPlateNeedsARowForEachRank(t *testing.T) {
	enginetest.Run(t, 3, func(t *testing.T, c *engine.Comm) {
		if _, err := New(c, 2); err == nil {
			t.Error("no error")
		}
	})
}
