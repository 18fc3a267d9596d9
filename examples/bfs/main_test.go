package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
	"github.com/tryst/tryst/examples/graph"
)

func serial(vertices, edges, source int) (distances map[int]int, levels []int) {
	neighbours := make([][]int, vertices)
	for u, v := range graph.ScaleFree(vertices, edges) {
		neighbours[u], neighbours[v] = append(neighbours[u], v), append(neighbours[v], u)
	}
	distances = map[int]int{source: 0}
	for queue := []int{source}; len(queue) > 0; queue = queue[1:] {
		u := queue[0]
		if distances[u] == len(levels) {
			levels = append(levels, 0)
		}
		levels[distances[u]]++
		for _, v := range neighbours[u] {
			if _, seen := distances[v]; !seen {
				distances[v], queue = distances[u]+1, append(queue, v)
			}
		}
	}
	return distances, levels
}

// With so few edges the search is deep, and leaves vertices unreached.
func TestDistancesMatchASerialSearch(t *testing.T) {
	const source = 2
	for _, test := range []struct{ ranks, vertices int }{{1, 1009}, {2, 1009}, {6, 1009}, {7, 1009}, {9, 1009}, {6, 5}} {
		t.Run(fmt.Sprintf("%+v", test), func(t *testing.T) {
			edges := 3 * test.vertices / 2
			wantDistances, wantLevels := serial(test.vertices, edges, source)
			if len(wantLevels) < 2 {
				t.Fatal("the source has no neighbours")
			}
			enginetest.Run(t, test.ranks, func(t *testing.T, c *engine.Comm) {
				b, err := graph.Partition(t.Context(), c, test.vertices, graph.ScaleFree(test.vertices, edges))
				if err != nil {
					t.Fatal(err)
				}
				distances, levels, err := search(t.Context(), b, source)
				if err != nil || !slices.Equal(levels, wantLevels) {
					t.Fatalf("got the levels %v, %v; want %v", levels, err, wantLevels)
				}
				for slot, got := range distances {
					want, reached := wantDistances[b.Vertex(slot)]
					if !reached {
						want = unreached
					}
					if got != want {
						t.Fatalf("vertex %d is at %d, want %d", b.Vertex(slot), got, want)
					}
				}
			})
		})
	}
}
