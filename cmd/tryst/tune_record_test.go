package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/tool/tune/calibrate"
	"github.com/tryst/tryst/internal/tool/tune/files"
)

// tuneProcess runs tryst tune as a process, whose ranks may be this binary as the command too.
func tuneProcess(t *testing.T, args ...string) (output string, status int) {
	t.Helper()
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: slices.Concat([]string{commandName, "tune"}, args), Env: append(os.Environ(), "BE_TRYST=1")}
	text, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(text), cmd.ProcessState.ExitCode()
}

func TestRecordReplacesATraceAndNothingElse(t *testing.T) {
	const old = `{"Version":1}`
	for _, c := range []struct {
		rank9  string
		args   []string
		status int
		output string
		left   int
	}{
		{old, []string{"-np", "1", "sh", "-c", "exit 7"}, 7, "status 7", 2},
		{old, []string{"-n1", "./missing"}, 127, "./missing", 4},
		{old, []string{"-n1"}, 1, "name a program", 4},
		{old, []string{"true"}, 1, "tryst tune record -n 4", 4},
		{old, []string{"-n1", "--trace", "x", "true"}, 1, "with -o", 4},
		{"my own", []string{"-n1", "true"}, 1, "rank-9.json is no trace", 4},
	} {
		dir := t.TempDir()
		for name, text := range map[string]string{"rank-9.json": c.rank9, "kernel-h-1.json.new": "", "kernel.json": old, "rank-notes.txt": old} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		output, status := tuneProcess(t, append([]string{"record", "-o", dir}, c.args...)...)
		if left, _ := os.ReadDir(dir); status != c.status || !strings.Contains(output, c.output) || len(left) != c.left {
			t.Errorf("%v: status %d, %q, and %v left; want %d, %q and %d files", c.args, status, output, left, c.status, c.output, c.left)
		}
	}
}

func TestRecordSeesRanksBehindAWrapper(t *testing.T) {
	dir := t.TempDir()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	output, status := tuneProcess(t, "record", "-o", dir, "-n2", "sh", "-c", `"$0" bench latency -m 8:8 -i 4 -x 0; exit 5`, self)
	ranks, err := files.ReadTraces(dir)
	if err != nil || status != 5 || len(ranks) != 2 {
		t.Fatalf("status %d, %d traces, %v: %s", status, len(ranks), err, output)
	}
	if strings.Contains(output, "without the kernel view") {
		t.Skip(output)
	}
	view, err := files.ReadKernel(dir)
	if err != nil || len(view) != 2 || view[0].PID != min(ranks[0].PID, ranks[1].PID) || view[1].PID != max(ranks[0].PID, ranks[1].PID) {
		t.Errorf("the view of processes %d and %d is %v, %v", ranks[0].PID, ranks[1].PID, view, err)
	}
}

func TestCalibrateMeasuresEachTransport(t *testing.T) {
	output, _ := tuneProcess(t, "calibrate", "--json", "--time", "1ms", "--transport", "shm,tcp")
	var report calibrate.Report
	if err := json.Unmarshal([]byte(output), &report); err != nil || report.Format != 1 || len(report.Transports) != 2 {
		t.Fatalf("%v: %s", err, output)
	}
	var text strings.Builder
	if err := report.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"shm: latency", "mapped", "tcp: latency", "relay", "recv-late  "} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in:\n%s", want, &text)
		}
	}
	for _, transport := range report.Transports {
		if transport.Latency <= 0 || slices.ContainsFunc(transport.Lines, func(l calibrate.Line) bool { return l.Rate <= 0 }) {
			t.Errorf("%s has a latency of %v, and %v", transport.Name, transport.Latency, transport.Lines)
		}
		// Other cells depend on timing.
		for _, c := range transport.Choices {
			if eager := c.Protocol == "eager"; c.Protocol == "" || c.Size == 8<<10 && !eager || c.Size >= 1<<20 && eager {
				t.Errorf("%s has %+v", transport.Name, c)
			}
		}
	}
}
