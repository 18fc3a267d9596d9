// Lu factors a matrix by Gaussian elimination. Each rank has a block of rows, and the owner of each pivot
// row broadcasts it. Rows above the pivot are finished, so the first ranks run out of work. With -cyclic
// the ranks take the rows in turn, which is the change that tryst tune leads to.
//
//	go build ./examples/lu
//	tryst tune -n 2 ./lu
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"

	"github.com/tryst/tryst/engine"
)

var (
	size   = flag.Int("size", 1400, "the rows of the matrix")
	cyclic = flag.Bool("cyclic", false, "give the ranks the rows in turn, and not in blocks")
)

func main() {
	flag.Parse()
	if *size < 1 {
		log.Fatal("-size must be at least 1")
	}
	if err := engine.Run(context.Background(), run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *engine.Comm) error {
	logarithm, err := logDeterminant(ctx, world, *size, *cyclic)
	if err == nil && world.Rank() == 0 {
		fmt.Printf("the logarithm of the determinant is %.6f\n", logarithm)
	}
	return err
}

// logDeterminant factors the matrix whose element (i, j) is the lesser of i+1 and j+1, squared. That is
// positive definite, so no rows need to be exchanged.
func logDeterminant(ctx context.Context, c *engine.Comm, n int, cyclic bool) (logarithm float64, err error) {
	owner := func(row int) int {
		if cyclic {
			return row % c.Size()
		}
		return row * c.Size() / n
	}
	rows := make([][]float64, n) // The rows of other ranks stay empty.
	for i := range rows {
		for j := 0; j < n && owner(i) == c.Rank(); j++ {
			least := float64(min(i, j) + 1)
			rows[i] = append(rows[i], least*least)
		}
	}
	pivot := make([]float64, n)
	for k := range n {
		copy(pivot, rows[k])
		if err := engine.Bcast(ctx, c, owner(k), pivot[k:]); err != nil {
			return 0, err
		}
		logarithm += math.Log(pivot[k])
		for _, row := range rows[k+1:] {
			if row != nil {
				eliminate(row[k:], pivot[k:])
			}
		}
	}
	return logarithm, nil
}

// eliminate subtracts the multiple of pivot that clears the first element of row.
func eliminate(row, pivot []float64) {
	factor := row[0] / pivot[0]
	for j, element := range pivot {
		row[j] -= factor * element
	}
}
