package interleave

import (
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const defaultSeeds = 500

var (
	replay    = flag.Int64("seed", -1, "run this seed alone, and print its transcript")
	first     = flag.Uint64("first", 0, "the first seed")
	seeds     = flag.Uint64("seeds", defaultSeeds, "how many seeds to run")
	soak      = flag.Duration("soak", 0, "run seeds for this long instead")
	keepGoing = flag.Bool("keep-going", false, "go on after a failure, and count the failures by kind")
	checkout  = flag.String("checkout", thisCheckout, "the absolute path of the checkout whose eager and shm are run")
)

// verdict matches the first line of a failure, with its seed and its kind.
var verdict = regexp.MustCompile(`(?m)^seed (\d+): ([a-z ]+): .*`)

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it takes a build, which the race detector would not be in")
	}
}

// runRanks returns what the command prints, which it also copies to live.
func runRanks(t *testing.T, command string, live io.Writer, args ...string) (string, error) {
	var output strings.Builder
	cmd := exec.CommandContext(t.Context(), command, args...)
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1") // one coroutine runs at a time
	cmd.Stdout = io.MultiWriter(&output, live)
	cmd.Stderr = cmd.Stdout
	err := cmd.Run()
	return output.String(), err
}

func TestRandomSchedules(t *testing.T) {
	skipIfShort(t)
	if *replay >= 0 {
		_, err := runRanks(t, build(t, *checkout), os.Stdout, "-transcript", fmt.Sprint("-first=", *replay))
		must(t, err)
		return
	}
	if *soak > 0 {
		fmt.Printf("the first seed is %d\n", *first)
	}
	output, err := runRanks(t, build(t, *checkout), t.Output(),
		fmt.Sprint("-first=", *first), fmt.Sprint("-seeds=", *seeds), fmt.Sprint("-soak=", *soak), fmt.Sprint("-keep-going=", *keepGoing))
	where := ""
	if *checkout != thisCheckout {
		where = " -checkout " + *checkout
	}
	if failure := verdict.FindStringSubmatch(output); failure != nil {
		t.Fatalf("%s\nto replay it: go test ./internal/test/interleave -run RandomSchedules -seed %s%s", failure[0], failure[1], where)
	}
	must(t, err)

	if *soak > 0 || *seeds < defaultSeeds {
		return
	}
	wanted := []string{"a move finishes"}
	for _, m := range marks {
		wanted = append(wanted, m.name)
	}
	for _, name := range wanted {
		if !strings.Contains(output, " reached "+name+"\n") {
			t.Errorf("in no run: %s", name)
		}
	}
}

// A seed must mean the same alone as after others, or a soak's failure could not be replayed.
func TestSeedReplaysExactly(t *testing.T) {
	skipIfShort(t)
	command := build(t, thisCheckout)
	transcript := func(first, seeds int) string {
		// TestRandomSchedules is the judge.
		output, _ := runRanks(t, command, io.Discard, "-transcript", "-keep-going", fmt.Sprint("-first=", first), fmt.Sprint("-seeds=", seeds))
		return output[:regexp.MustCompile(`(?m)^ *\d+ reached `).FindStringIndex(output)[0]]
	}
	const count = 8
	rest, previous := transcript(0, count), ""
	for seed := range count {
		alone := transcript(seed, 1)
		if !strings.HasPrefix(rest, alone) {
			t.Fatalf("seed %d ran differently the second time", seed)
		}
		if alone == previous {
			t.Fatalf("seed %d ran like the one before", seed)
		}
		rest, previous = rest[len(alone):], alone
	}
}
