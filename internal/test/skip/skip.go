// Package skip lets a test do without a tool on a user's machine, but not in CI, which installs
// them all. There a skip would leave code untested with nobody the wiser.
package skip

import (
	"os"
	"os/exec"
	"testing"
)

// OutsideCI skips the test with a reason that says what it lacks, or fails it if CI=true.
func OutsideCI(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI=true allows no skip, but this test "+format, args...)
	}
	t.Skipf(format, args...)
}

// WithoutPrograms calls OutsideCI unless all of the programs, which come in pkg, are on the PATH.
func WithoutPrograms(t testing.TB, pkg string, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			OutsideCI(t, "needs %s: %v", pkg, err)
		}
	}
}
