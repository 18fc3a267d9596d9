package enginetest_test

import (
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// testRing is the body of TestRing: each rank passes its number to the next.
func testRing(t *testing.T) {
	enginetest.Run(t, 3, func(t *testing.T, world *engine.Comm) {
		rank, size := world.Rank(), world.Size()
		next, previous := (rank+1)%size, (rank+size-1)%size
		got := make([]int, 1)
		if _, err := engine.Sendrecv(t.Context(), world, next, 0, []int{rank}, previous, 0, got); err != nil {
			t.Fatal(err)
		}
		if got[0] != previous {
			t.Errorf("got %d, want %d", got[0], previous)
		}
	})
}

func ExampleRun() {
	printVerdicts("TestRing") // as go test -v -run TestRing does

	// Unordered output:
	// --- PASS: TestRing
	// --- PASS: TestRing/rank0
	// --- PASS: TestRing/rank1
	// --- PASS: TestRing/rank2
}
