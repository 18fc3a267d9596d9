package sim

import (
	"flag"
	"io"
	"maps"
	"os"
	"strings"
	"testing"
	"time"
)

var (
	replay = flag.Int64("seed", -1, "run this seed alone, and print its transcript")
	first  = flag.Uint64("first", 0, "the first seed")
	seeds  = flag.Uint64("seeds", scaled(6000), "how many seeds to run")
	soak   = flag.Duration("soak", 0, "run seeds for this long instead")
)

// scaled is less under the race detector, which has little to find where one thread runs at once.
func scaled(n uint64) uint64 {
	if raceEnabled {
		return n / 100
	}
	return n
}

func skipUnderRace(t *testing.T) {
	t.Helper()
	if raceEnabled {
		t.Skip("too many ranks for the race detector")
	}
}

func TestRandomSchedules(t *testing.T) { trySeeds(t, Run, allBranches, 1) }

// trySeeds runs the seeds that the flags ask for, and expects a full run to take all of some branches.
// Runs that are so many times dearer than those of Run get as many times fewer seeds.
func trySeeds(t *testing.T, run func(uint64, io.Writer) (map[Branch]int, error), expected []Branch, cost uint64) {
	if *replay >= 0 {
		if _, err := run(uint64(*replay), os.Stdout); err != nil {
			t.Fatal(err)
		}
		return
	}
	count, runsWith := uint64(0), map[Branch]int{}
	for start := time.Now(); *soak == 0 && count*cost < *seeds || time.Since(start) < *soak; count++ {
		branches, err := run(*first+count, nil)
		if err != nil {
			t.Fatalf("seed %d: %v\nto replay it: go test ./internal/test/sim -run %s -seed %[1]d", *first+count, err, t.Name())
		}
		for b := range branches {
			runsWith[b]++
		}
	}
	t.Logf("%d schedules passed, from seed %d", count, *first)
	for _, b := range expected {
		t.Logf("%8d  %s", runsWith[b], b)
		if runsWith[b] == 0 && count*cost >= 6000 {
			t.Errorf("in no run: %s", b)
		}
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	var previous string
	for seed := range scaled(300) {
		var once, again strings.Builder
		branches, _ := Run(seed, &once) // TestRandomSchedules is the judge
		_, _ = Run(seed, &again)
		if once.String() != again.String() {
			t.Fatalf("seed %d ran differently the second time", seed)
		}
		if silent, _ := Run(seed, nil); !maps.Equal(branches, silent) {
			t.Fatalf("seed %d took the branches %v with a transcript, and %v without", seed, branches, silent)
		}
		_, events, _ := strings.Cut(once.String(), "\n")
		if events == previous {
			t.Fatalf("seed %d ran like the one before", seed)
		}
		previous = events
	}
}
