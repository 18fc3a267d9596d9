package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/bench/suite"
	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/tool/doctor"
	"github.com/tryst/tryst/internal/tool/launch"
	"github.com/tryst/tryst/internal/tool/look"
	"github.com/tryst/tryst/internal/tool/tune/calibrate"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

// samples has files that a release wrote or read. None is ever changed or made again.
const samples = "testdata/samples/"

// TestJSONSamplesOpenWhole reads each sample and writes it again, as today's code does.
func TestJSONSamplesOpenWhole(t *testing.T) {
	for pattern, rewrite := range map[string]func(t *testing.T, path string) []byte{
		"bench-*.json":          rewriteAs[suite.Report],
		"calibrate-*.json":      rewriteAs[calibrate.Report],
		"doctor-*.json":         rewriteAs[doctor.Report],
		"inspect-*.json":        rewriteAs[look.Report],
		"trace-*/rank-*.json":   rewriteTrace,
		"trace-*/kernel-*.json": rewriteKernel,
	} {
		for _, path := range glob(t, samples+pattern) {
			t.Run(strings.TrimPrefix(path, samples), func(t *testing.T) {
				old, today := values(t, read(t, path)), values(t, rewrite(t, path))
				// An old trace is written again in the newest version.
				old = slices.DeleteFunc(old, func(line string) bool { return strings.HasPrefix(line, ".Version ") })
				if lost := without(old, today); len(lost) > 0 {
					t.Errorf("reading drops or changes %d of its values, such as:\n%s", len(lost), strings.Join(lost[:min(len(lost), 10)], "\n"))
				}
			})
		}
	}
}

func TestProfileSamplesOpenWhole(t *testing.T) {
	const us = time.Microsecond
	for name, entries := range map[string][]profile.Entry{
		"profile-1.txt": {
			{File: "relay/main.go", Line: 40, Sends: true, Class: 20, Rank: profile.EveryRank, Protocol: rendezvous.Hybrid, ReceiverLate: 3327 * us},
			{File: "relay/main.go", Line: 44, Class: 20, Rank: profile.EveryRank, Protocol: rendezvous.Hybrid, ReceiverLate: 3327 * us},
		},
		"profile-1-edited.txt": {{
			File: "my relay/main.go", Line: 44, Class: 16, Rank: 1, From: 400, Protocol: rendezvous.ReceiverPut,
			SenderAway: 20 * us, ReceiverAway: 1500 * us, ReceiverLate: -480 * us,
		}},
	} {
		got, err := profile.Parse(name, read(t, samples+name))
		must(t, err)
		if want := (&profile.Profile{Build: "4e87b035ae7a0997", Machine: "AMD EPYC", Ranks: 2, Entries: entries}); !reflect.DeepEqual(got, want) {
			t.Errorf("%s reads as\n%+v, and meant\n%+v", name, got, want)
		}
	}
}

func TestHostfileSampleOpensWhole(t *testing.T) {
	got, err := launch.ReadHosts(bytes.NewReader(read(t, samples+"hostfile.txt")))
	must(t, err)
	want := []launch.Host{
		{Name: "node0", Slots: 2},
		{Name: "node1", Slots: 4, Counted: true},
		{Name: "node2", Slots: 8, Counted: true},
		{User: "ada", Name: "node3", Slots: 2, Counted: true},
	}
	if !slices.Equal(got, want) {
		t.Errorf("it reads as\n%#v, and meant\n%#v", got, want)
	}
}

func rewriteAs[Report any](t *testing.T, path string) []byte {
	var report Report
	must(t, json.Unmarshal(read(t, path), &report))
	text, err := json.Marshal(report)
	must(t, err)
	return text
}

func rewriteTrace(t *testing.T, path string) []byte {
	rank, err := files.ReadTrace(path)
	must(t, err)
	dir := t.TempDir()
	must(t, trace.Write(dir, &rank))
	return read(t, filepath.Join(dir, filepath.Base(path)))
}

func rewriteKernel(t *testing.T, path string) []byte {
	ranks, err := files.ReadKernel(filepath.Dir(path))
	must(t, err)
	dir := t.TempDir()
	must(t, files.WriteKernel(dir, "node0", ranks))
	return read(t, glob(t, dir+"/*")[0])
}

// values returns a line with the path and the value of everything in a JSON text.
func values(t *testing.T, text []byte) []string {
	var walk func(path string, value json.RawMessage) []string
	walk = func(path string, value json.RawMessage) (lines []string) {
		switch value[0] {
		case '{':
			var object map[string]json.RawMessage
			must(t, json.Unmarshal(value, &object))
			for key, inner := range object {
				lines = append(lines, walk(path+"."+key, inner)...)
			}
		case '[':
			var array []json.RawMessage
			must(t, json.Unmarshal(value, &array))
			for i, inner := range array {
				lines = append(lines, walk(fmt.Sprintf("%s[%d]", path, i), inner)...)
			}
		default:
			lines = []string{fmt.Sprintf("%s = %s", path, value)}
		}
		return lines
	}
	return slices.Sorted(slices.Values(walk("", text)))
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	return paths
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return text
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
