package compat

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add new lines to the listings; none is ever removed")

// checkListing compares what is offered today with the lines of a file in testdata.
func checkListing(t *testing.T, name string, offered []string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })

	if gone := without(listed, offered); len(gone) > 0 {
		t.Errorf("%s lists these, and they are gone or changed. Users rely on them, so put them back; see docs/compatibility.md.\n%s",
			path, strings.Join(gone, "\n"))
	}
	switch added := without(offered, listed); {
	case len(added) == 0:
	case *update && !t.Failed():
		all := slices.Compact(slices.Sorted(slices.Values(offered)))
		if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	default:
		t.Errorf("%s lacks these. If they are to stay for good, list them with: go test ./internal/test/compat -update\n%s",
			path, strings.Join(added, "\n"))
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

// dependOn lists folders of the module that a test reads through the go command. Else
// go test would know nothing of them, and repeat a cached pass after they change.
func dependOn(t *testing.T, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		if _, err := os.ReadDir(filepath.Join("../../..", dir)); err != nil {
			t.Fatal(err)
		}
	}
}
