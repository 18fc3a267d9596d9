package main

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
	"github.com/tryst/tryst/examples/graph"
)

// serial scales the vector by its greatest element, which tends to the eigenvalue.
func serial(vertices int, edges iter.Seq2[int, int]) (value float64) {
	entries := map[[2]int]bool{}
	for u, v := range edges {
		entries[[2]int{u, v}], entries[[2]int{v, u}] = true, true
	}
	x, value := slices.Repeat([]float64{1}, vertices), 1.0
	for range 200 {
		y := make([]float64, vertices)
		for entry := range entries {
			y[entry[0]] += x[entry[1]] / value
		}
		x, value = y, slices.Max(y)
	}
	return value
}

func TestEigenvalues(t *testing.T) {
	for name, test := range map[string]struct {
		vertices int
		edges    iter.Seq2[int, int]
		want     float64
	}{
		"scale-free": {211, graph.ScaleFree(211, 1500), serial(211, graph.ScaleFree(211, 1500))},
		"star":       {5, maps.All(map[int]int{0: 3, 1: 3, 2: 3, 4: 3}), 2},
		"no edges":   {3, graph.ScaleFree(3, 0), 0},
	} {
		for _, ranks := range []int{1, 2, 6, 7, 9} {
			t.Run(fmt.Sprint(name, " on ", ranks), func(t *testing.T) {
				enginetest.Run(t, ranks, func(t *testing.T, c *engine.Comm) {
					b, err := graph.Partition(t.Context(), c, test.vertices, test.edges)
					if err != nil {
						t.Fatal(err)
					}
					if got, err := leadingEigenvalue(t.Context(), b); err != nil || !(math.Abs(got-test.want) < 1e-7) {
						t.Errorf("got %v, %v; want %v", got, err, test.want)
					}
				})
			})
		}
	}
}
