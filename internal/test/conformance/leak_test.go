package conformance

import (
	"net"
	"os"
	"slices"
	"testing"

	"go.uber.org/goleak"
)

// descriptors returns what this process's descriptors refer to.
func descriptors(t *testing.T) []string {
	const folder = "/proc/self/fd/"
	entries, err := os.ReadDir(folder)
	if err != nil {
		t.Fatal(err)
	}
	var targets []string
	for _, entry := range entries {
		// The descriptor that listed the folder is closed by now, and gives an error.
		if target, err := os.Readlink(folder + entry.Name()); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

// checkLeaks returns a function that fails the test if goroutines or descriptors
// have been added since.
func checkLeaks(t *testing.T) func() {
	// Go's poller opens descriptors at its first use, and keeps them.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_ = listener.Close()

	goroutines, before := goleak.IgnoreCurrent(), descriptors(t)
	return func() {
		if t.Failed() {
			return
		}
		goleak.VerifyNone(t, goroutines)
		for _, target := range descriptors(t) {
			if i := slices.Index(before, target); i >= 0 {
				before = slices.Delete(before, i, i+1)
			} else {
				t.Errorf("a descriptor is left open: %s", target)
			}
		}
	}
}
