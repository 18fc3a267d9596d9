package main

import (
	"os"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/trace"
)

func TestTuneReportAndProfileReadTheDefaultFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	want := func(phrase string, args ...string) {
		t.Helper()
		var out strings.Builder
		root := newRootCommand()
		root.SetOut(&out)
		root.SetErr(&out)
		root.SetArgs(append([]string{"tune"}, args...))
		if err := root.Execute(); err != nil {
			out.WriteString(err.Error())
		}
		if !strings.Contains(out.String(), phrase) {
			t.Errorf("%v: no %q in %q", args, phrase, &out)
		}
	}
	want("make a trace with tryst tune record", "report")
	if err := os.Mkdir(defaultTraceDir, 0o777); err != nil {
		t.Fatal(err)
	}
	if err := trace.Write(defaultTraceDir, &trace.Rank{Size: 2}); err != nil {
		t.Fatal(err)
	}
	want("No trace from 1 of 2 ranks", "report")
	want(`--fabric: the bandwidth "12"`, "report", "--fabric", "1us,12")
	want("--html: open missing/page", "report", "--html", "missing/page")
	want("ranks 2", "profile", defaultTraceDir)
	want("no entries", "profile", "-o", "profile")
	want("", "report", "--html", "page", "--trace-events", "events")
	for file, phrase := range map[string]string{"profile": "tryst profile 1", "page": "<html", "events": "traceEvents"} {
		if text, err := os.ReadFile(file); err != nil || !strings.Contains(string(text), phrase) {
			t.Errorf("%s has no %q: %v", file, phrase, err)
		}
	}
}
