// Ranks runs a job over shm for each of a range of seeds, and judges it. The tests of
// package interleave build it, against copies of eager and shm that have scheduling points.
//
// A job (job.go) has a few ranks (rank.go), which use their links (end.go) as the core
// does, for records and for direct moves (transfer.go). A failure's text begins with its kind.
package main

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/test/interleave/sched"
)

// progressStep is how often a seed is printed, which narrows down a crash that no run can report.
const progressStep = 10000

var (
	first      = flag.Uint64("first", 0, "the first seed")
	seeds      = flag.Uint64("seeds", 1, "how many seeds to run")
	soak       = flag.Duration("soak", 0, "run seeds for this long instead")
	transcript = flag.Bool("transcript", false, "print every step")
	keepGoing  = flag.Bool("keep-going", false, "go on after a failure, and count the failures by kind")
)

func main() {
	flag.StringVar(&sched.Bug, "bug", "", "the planted bug to switch on")
	flag.Parse()
	var steps io.Writer
	if *transcript {
		steps = os.Stdout
	}
	if err := startPoller(); err != nil {
		fmt.Println(err)
		os.Exit(2)
	}

	count, runsWith, failures := uint64(0), map[string]int{}, map[string]int{}
	for start := time.Now(); *soak == 0 && count < *seeds || time.Since(start) < *soak; {
		seed := *first + count
		count++
		if count%progressStep == 0 {
			fmt.Printf("at seed %d\n", seed)
		}
		reached, err := run(seed, steps)
		for name := range reached {
			runsWith[name]++
		}
		if err == nil {
			continue
		}
		kind, _, _ := strings.Cut(err.Error(), ":")
		fmt.Printf("seed %d: %v\n", seed, err)
		failures[kind]++
		if !*keepGoing {
			break
		}
	}

	for _, name := range slices.Sorted(maps.Keys(runsWith)) {
		fmt.Printf("%8d reached %s\n", runsWith[name], name)
	}
	for _, kind := range slices.Sorted(maps.Keys(failures)) {
		fmt.Printf("%8d failed: %s\n", failures[kind], kind)
	}
	fmt.Printf("%8d schedules ran, from seed %d\n", count, *first)
	if len(failures) > 0 {
		os.Exit(1)
	}
}
