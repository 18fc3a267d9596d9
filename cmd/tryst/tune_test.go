package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/tool/tune"
	"github.com/tryst/tryst/internal/tool/tune/gain"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

// subjectArgument makes this test binary the program that is tuned.
const subjectArgument = "be-tuned"

func init() {
	if len(os.Args) == 2 && os.Args[1] == subjectArgument {
		if err := subject(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(7)
		}
		syscall.Exit(0)
	}
}

// subject sends one short message, and logs how it was run. Its input can tell it to fail unless it is recorded.
func subject(ctx context.Context) (err error) {
	world, err := engine.Init(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, world.Close(ctx)) }()
	message := make([]byte, 1<<10)
	if world.Rank() == 1 {
		_, err := engine.Recv(ctx, world, 0, 0, message)
		return err
	}
	input, _ := io.ReadAll(os.Stdin)
	log, err := os.OpenFile("log", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	traced, tuned := os.Getenv(settings.Trace) != "", os.Getenv(settings.Profile) != ""
	fmt.Fprintf(log, "%s: traced %t, tuned %t, forced %q\n", input, traced, tuned, os.Getenv(settings.Protocol))
	fmt.Println("its output")
	fmt.Fprintln(os.Stderr, "its warning")
	err = engine.Send(ctx, world, 1, 0, message)
	if !traced && string(input) == "fail" {
		return errors.New("its failure")
	}
	return err
}

func trystTune(input string, args ...string) (output string, status int) {
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: append([]string{commandName, "tune"}, args...), Stdin: strings.NewReader(input)}
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", settings.Protocol+"=hybrid", settings.Profile+"=absent", settings.Trace+"=other")
	text, _ := cmd.CombinedOutput()
	return string(text), cmd.ProcessState.ExitCode()
}

func TestTuneFromRecordingToGain(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	read := func(name string) string {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	wantCounts := func(text string, counts map[string]int) {
		t.Helper()
		for pattern, want := range counts {
			if got := len(regexp.MustCompile("(?m)"+pattern).FindAllString(text, -1)); got != want {
				t.Errorf("%q comes %d times, want %d, in:\n%s", pattern, got, want, text)
			}
		}
	}

	// Bound ranks and a short message leave nothing to try, so the number of runs is certain.
	output, status := trystTune("go", "-np", "2", "--bind", "-o", "out", "--runs", "6", "--against", "sender-get", "--cost", "--", self, subjectArgument)
	if status != 0 {
		t.Fatalf("status %d:\n%s", status, output)
	}
	wantCounts(output, map[string]int{
		"its output": 1, "its warning": 1, `sent .*tune_test.go:\d+, Send`: 1, `received .*tune_test.go:\d+, Recv`: 1,
		`^(tuned against auto|tuned against sender-get|recorded against auto): .*% to .*%\)$`: 3,
	})
	wantCounts(read("log"), map[string]int{
		`^go: traced true, tuned false, forced ""`: 1 + 6, `^go: traced false, tuned false, forced ""`: 6 + 6,
		`^go: traced false, tuned false, forced "sender-get"`: 6, `\n`: 25,
	})
	wantCounts(read("out/"+pageName), map[string]int{`<b>(Send|Recv)</b> tryst/tune_test.go:\d+.*by eager`: 2, `"0 to 1: 1 KiB"`: 1})
	if p, err := profile.Parse(profileName, []byte(read("out/"+profileName))); err != nil || p.Ranks != 2 {
		t.Errorf("the profile is %+v, %v", p, err)
	}
	if left, _ := filepath.Glob("out/cost*"); len(left) > 0 {
		t.Errorf("%q is left", left)
	}

	if output, status = trystTune("once", "-n", "2", "--bind", "-o", "out", self, subjectArgument); status != 0 || !strings.Contains(output, "has no entries") {
		t.Errorf("status %d:\n%s", status, output)
	}
	output, status = trystTune("fail", "-n", "2", "--bind", "-o", "out", "--runs", "10", self, subjectArgument)
	if status != 7 || !strings.HasSuffix(output, "its failure\ntryst: run 1 of 10 (auto): rank 0 exited with status 7\n") {
		t.Errorf("status %d:\n%s", status, output)
	}
	wantCounts(read("log"), map[string]int{"^once": 1, "^fail": 2})
}

func TestTuneRefusesBeforeItRuns(t *testing.T) {
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"recor":                       "did you mean tryst tune record?",
		"true":                        "as in: tryst tune -n 4 ./program",
		"-n 1":                        "name a program",
		"-n 1 --runs 5 true":          "--runs must be from 6 to 1000, not 5",
		"-n 1 --against auto true":    "--against must be one of [sender-get",
		"calibrate --check":           "--check would change what is measured",
		"-n 1 --protocol hybrid true": "--protocol is for a single run",
	} {
		if output, status := trystTune("", strings.Fields(args)...); status != 1 || !strings.Contains(output, want) {
			t.Errorf("%s: status %d, %q; want %q", args, status, output, want)
		}
	}
}

func TestTuneKeepsWhatIsConfirmed(t *testing.T) {
	send := profile.Entry{File: "a/b.go", Line: 7, Sends: true, Class: 20, Rank: profile.EveryRank}
	analysis, err := tune.Analyze([]trace.Rank{{Size: 2}}, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	analysis.Replay.Unbound, analysis.Candidates = true, []tune.Candidate{{Entries: []profile.Entry{send}}}
	run := func(v *gain.Variant) (time.Duration, error) {
		took := time.Second
		for _, c := range v.Changes {
			if c.Bind || c.Entries[0].Protocol == rendezvous.Hybrid {
				took -= 100 * time.Millisecond
			}
		}
		return took, nil
	}
	var out strings.Builder
	dir := t.TempDir()
	if err := (tuning{dir: dir, runs: 10}).experiment(&out, run, analysis); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, profileName)
	text, _ := os.ReadFile(path) // Parse refuses an empty text.
	p, err := profile.Parse(path, text)
	send.Protocol = rendezvous.Hybrid
	if err != nil || !slices.Equal(p.Entries, []profile.Entry{send}) || !strings.Contains(out.String(), "--bind --profile "+path) {
		t.Errorf("%v:\n%s%s", err, &out, text)
	}
}
