package look

import (
	"maps"
	"slices"

	"github.com/tryst/tryst/internal/inspect"
)

// findCycles returns the ranks that cannot go on, and the cycles that keep them.
//
// It starts from all that are blocked, and frees each that has a goroutine whose needs
// free ranks could meet. A rank of which too little is known, as one on another host, is
// free, so a receive from any source is stuck only if every possible sender is.
func findCycles(ranks map[int]*inspect.Snapshot) (stuckRanks []int, cycles [][]int) {
	stuck := maps.Clone(ranks)
	maps.DeleteFunc(stuck, func(_ int, s *inspect.Snapshot) bool { return len(s.Waits) == 0 || s.Omitted.Waits > 0 || s.Moving })
	// unmet returns a need that only stuck ranks could meet, or nil.
	unmet := func(w inspect.Wait) []int {
		for _, need := range w.Needs {
			if len(need) > 0 && !slices.ContainsFunc(need, func(rank int) bool { return stuck[rank] == nil }) {
				return need
			}
		}
		return nil
	}
	for before := -1; len(stuck) != before; {
		before = len(stuck)
		maps.DeleteFunc(stuck, func(_ int, s *inspect.Snapshot) bool {
			return slices.ContainsFunc(s.Waits, func(w inspect.Wait) bool { return unmet(w) == nil })
		})
	}

	// Each stuck rank waits for another, so every walk ends in a cycle.
	stuckRanks = slices.Sorted(maps.Keys(stuck))
	visited := map[int]bool{}
	for _, rank := range stuckRanks {
		var walk []int
		for ; !visited[rank]; rank = unmet(stuck[rank].Waits[0])[0] {
			visited[rank], walk = true, append(walk, rank)
		}
		if start := slices.Index(walk, rank); start >= 0 {
			cycles = append(cycles, walk[start:])
		}
	}
	return stuckRanks, cycles
}
