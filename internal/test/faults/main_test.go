package faults

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"
)

var (
	all   = flag.Bool("all", false, "run every combination")
	slack = flag.Duration("slack", 2*time.Second, "what to add to time limits, for the machine's load")
)

// patience is how long anything may take before it counts as hung.
const patience = time.Minute

// roles are what this binary can be instead of a test, by its first argument.
var roles = map[string]func() error{"rank": beRank, "launcher": beLauncher, "member": beMember}

// A host's thread must not be the main one, which stands for the process in /proc.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		if err := roles[os.Args[1]](); err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(1)
		}
		syscall.Exit(0)
	}
	// The parallel tests spend their time waiting. The command line can still override this.
	if err := flag.Set("test.parallel", "64"); err != nil {
		panic(err)
	}
	go countTicks()
	os.Exit(m.Run())
}

func brief() bool { return !*all && (raceEnabled || testing.Short()) }

func skipIfBrief(t *testing.T) {
	t.Helper()
	if brief() {
		t.Skip("too long for a brief run; use -all")
	}
}

// some returns all of the variants, or in a brief run the first.
func some[T any](variants ...T) []T {
	if brief() {
		return variants[:1]
	}
	return variants
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
