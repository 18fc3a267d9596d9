package interleave

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	_ "github.com/tryst/tryst/shm" // so that a change below shm voids a cached result
)

const thisCheckout = "../../.."

// respelled matches names that differ between checkouts. The ranks take the spelling of the shm that they run.
var respelled = []*regexp.Regexp{regexp.MustCompile(`"[^"]*/arena"`), regexp.MustCompile(`(Unexpose|Revoke)\(`)}

// A patch replaces text that a file has exactly once.
type patch struct{ file, old, replacement string }

// marks are the branches that the jobs are shaped to reach, each with a statement of it.
var marks = []struct{ name, file, statement string }{
	{"a lane is lent", "shm/lending.go", "lane.link, lane.lastUsed, l.lane = l, t.clock, lane"},
	{"an idle lane is recalled", "shm/lending.go", "idlest.lastUsed = t.clock"},
	{"a review recalls a wide lane", "shm/lending.go", "l.displaced = true"},
	{"a lane is given back", "shm/lanes.go", "t.drainLane(lane)\n\t\tt.retire(lane"},
	{"a copy into a lane is timed", "eager/copier.go", "start := time.Now()"},
	{"a lane is full", "eager/lanewriter.go", "w.refused = w.read"},
	{"the pool of cells runs out", "eager/cells.go", "return c.overflow.take(class)"},
	{"the overflow is trimmed", "shm/memory.go", "_ = unix.Fallocate("},
}

// probes are added to the copies. They give the judge what the counters do not show.
var probes = map[string]string{
	"eager/probe.go": `package eager
func (c *Cells) Cut() int { return c.pool.uncut + c.Overflow() }`,
	"shm/probe.go": `package shm
func (t *shm) Holdings() (lanes, cellBytes int) {
	counters := map[string]uint64{}
	t.Count(counters)
	t.cells.Trim()
	return int(counters["shm.channels"]) - 1, t.cells.Cut()
}`,
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// readPackages returns the files of some folders of a checkout, without tests, by their paths in it.
func readPackages(t *testing.T, checkout string, folders ...string) map[string]string {
	t.Helper()
	sources := map[string]string{}
	for _, folder := range folders {
		entries, err := os.ReadDir(filepath.Join(checkout, folder))
		must(t, err)
		for _, entry := range entries {
			if name := filepath.Join(folder, entry.Name()); strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
				source, err := os.ReadFile(filepath.Join(checkout, name))
				must(t, err)
				sources[name] = string(source)
			}
		}
	}
	return sources
}

// instrument returns a checkout's eager and shm, patched and rewritten.
func instrument(t *testing.T, checkout string, patches []patch) map[string]string {
	t.Helper()
	sources := readPackages(t, checkout, "eager", "shm")
	for _, m := range marks {
		patches = append(patches, patch{m.file, m.statement, `sched.Mark("` + m.name + `"); ` + m.statement})
	}
	for _, p := range patches {
		if n := strings.Count(sources[p.file], p.old); n != 1 {
			t.Fatalf("%s has %q %d times, so a mark or a plant needs updating", p.file, p.old, n)
		}
		sources[p.file] = strings.Replace(sources[p.file], p.old, p.replacement, 1)
	}
	used := map[string]bool{}
	for name, source := range sources {
		var err error
		sources[name], err = rewrite(name, source, used)
		must(t, err)
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(shrunk)), slices.Collect(maps.Keys(standIns)), accessors, sharedFields) {
		if !used[name] {
			t.Fatalf("eager and shm no longer have %s, so the tables in rewrite_test.go need updating", name)
		}
	}
	maps.Copy(sources, probes)
	return sources
}

// build returns the command ranks, made of this checkout's scheduler and any checkout's library.
// It changes neither.
func build(t *testing.T, checkout string, patches ...patch) (command string) {
	t.Helper()
	checkout, err := filepath.Abs(checkout)
	must(t, err)
	sources := instrument(t, checkout, patches)
	for name, source := range readPackages(t, thisCheckout, "internal/test/interleave/ranks", "internal/test/interleave/sched") {
		for _, spelling := range respelled {
			source = spelling.ReplaceAllLiteralString(source, spelling.FindString(sources["shm/move.go"]))
		}
		sources[name] = source
	}

	folder, copies := t.TempDir(), map[string]string{}
	for name, source := range sources {
		copied := filepath.Join(folder, strings.ReplaceAll(name, "/", "-"))
		must(t, os.WriteFile(copied, []byte(source), 0o600))
		copies[filepath.Join(checkout, name)] = copied
	}
	replace, err := json.Marshal(map[string]map[string]string{"Replace": copies})
	must(t, err)
	overlay, command := filepath.Join(folder, "overlay.json"), filepath.Join(folder, "ranks")
	must(t, os.WriteFile(overlay, replace, 0o600))

	output, err := exec.CommandContext(t.Context(), "go", "build", "-C", checkout, "-buildvcs=false", "-overlay", overlay, "-o", command,
		"./internal/test/interleave/ranks").CombinedOutput()
	if err != nil {
		t.Fatalf("the rewritten code does not build: %v\n%s", err, output)
	}
	return command
}
