package tune

import (
	"slices"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/trace"
)

func TestLongNamesDoNotMultiply(t *testing.T) {
	const length = 100_000
	j, name := newJob(2).phase(0, 1, long, 20, 1, absentReceiver), strings.Repeat("n", length)
	for i := range j {
		j[i].Host = name
		j[i].Sites[i] = trace.Site{Call: name, Function: name + ".main", File: name + "/a.go", Line: 7}
	}
	a := j.analyze(t)
	text := wantText(t, a, "n/a.go:7", "n.main")
	if size := len(text) + len(files.FormatProfile(a.Profile(a.Candidates[0].Entries))); size > length/4 || len(j[0].Sites[0].Call) != length {
		t.Errorf("the report and the profile have %d bytes, or the trace was changed", size)
	}
}

func TestAReceiveIsPairedOnce(t *testing.T) {
	j := newJob(2).phase(0, 1, long, 1, 1, lateReceiver)
	j[0].Messages = slices.Repeat(j[0].Messages, 100)
	if a := j.analyze(t); len(a.Messages) != 1 {
		t.Errorf("one receive is in %d messages", len(a.Messages))
	}
}
