package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/bench/suite"
)

// A benchmark runs its own executable as its ranks, which here is the test binary.
func init() {
	if len(os.Args) > 1 && os.Args[1] == "bench" {
		main()
		syscall.Exit(0)
	}
}

func TestBenchRefusesBadFlags(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.Mkdir("folder.svg", 0o700), os.WriteFile("file", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"latncy -m 8":                             "there are latency, bw",
		"--json latency":                          "name a benchmark before --json",
		"--bogus":                                 "name a benchmark before --bogus",
		"latency extra":                           `takes no arguments, but got "extra"`,
		"latency -m big":                          `"big" is not a size`,
		"latency -m 8:4":                          "above the largest",
		"latency -i 0":                            "--iterations must be",
		"latency -x -5":                           "--warmup must be",
		"latency --time 0s":                       "--time must be",
		"latency -W 8":                            "unknown shorthand flag",
		"latency --json --benchstat":              "not both",
		"latency --plot out.gif":                  ".svg or .png",
		"latency --plot /no/dir/out.svg":          "no such file",
		"latency --plot folder.svg":               `cannot plot to "folder.svg": is a directory`,
		"latency --plot file/out.svg":             `cannot plot to "file/out.svg": not a directory`,
		"latency --size 8":                        "give -m",
		"latency -n 4":                            "exactly 2 ranks",
		"latency --transport pigeon":              "shm",
		"bw -W 0":                                 "--window-size must be",
		"bw -c -m 1G":                             "over the limit of 4GiB",
		"mbw-mr -n 3":                             "even number",
		"allreduce -m 1:8":                        "multiple of 4",
		"alltoall -n 8 -m 1G":                     "the limit of 4GiB",
		"bcast -n 1":                              "2 ranks or more",
		"barrier -m 8":                            "unknown shorthand flag",
		"latency-mt -t 0":                         "--goroutines must be",
		"scenarios -i -1":                         "--iterations must be",
		"scenarios -x -1":                         "--warmup must be",
		"channels -n 1":                           "2 ranks or more",
		"channels -i 0":                           "--iterations must be",
		"channels --time -1s":                     "--time cannot be",
		"channels -m 1G":                          "limit of 4GiB",
		"congestion -n 2":                         "from 4 up",
		"congestion --load-size 0":                "no load",
		"congestion --load-size 1G -c":            "limit of 4GiB",
		"bisection --pairings 0":                  "--pairings must be",
		"incast -n 8 -m 1G":                       "limit of 4GiB",
		"drift --duration 0s":                     "--duration must",
		"drift --intervals 0":                     "--intervals must",
		"scan -m 1:8":                             "multiple of 4",
		"latency --baseline file":                 "it is empty",
		"latency --tolerance 5":                   "needs --baseline",
		"latency --baseline file --tolerance NaN": "--tolerance must",
		"fabric -m 0:0":                           "empty messages",
		"fabric --max-latency 5us":                "without a unit",
		"fabric --min-bandwidth NaN%":             "without a unit",
	} {
		root := newRootCommand()
		root.SetArgs(strings.Fields("bench " + args))
		root.SetOut(io.Discard)
		if err := root.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestBenchRunsByItselfAndUnderALauncher(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for name, launcher := range map[string][]string{
		"by itself": nil,
		"launched":  {"run", "-n", "2", self},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			plot := filepath.Join(t.TempDir(), "plot.svg")
			cmd := exec.CommandContext(ctx, self, append(launcher, "bench", "bw", "-c", "-m", "16K:32K", "-i", "2", "-x", "1", "-W", "3",
				"--transport", "tcp", "--protocol", "Sender-Put", "--check", "--json", "--plot", plot)...)
			if launcher != nil {
				cmd.Args[0] = commandName
			}
			var stderr strings.Builder
			cmd.Stderr = &stderr
			stdout, err := cmd.Output()
			if err != nil || stderr.Len() > 0 {
				t.Fatalf("%v\n%s", err, &stderr)
			}
			var r suite.Report
			if err := json.Unmarshal(stdout, &r); err != nil || len(r.Rows) != 2 || len(r.Ranks) != 2 {
				t.Fatalf("%v\n%s", err, stdout)
			}
			if r.Format != 1 || r.Protocol != "sender-put" || !r.Check || r.Ranks[1].Transport != "tcp" || r.Rows[1].Protocols["sender-put"] != 2*3 {
				t.Errorf("got\n%s", stdout)
			}
			if _, err := os.Stat(plot); err != nil {
				t.Error(err)
			}
		})
	}
}

// No message takes a femtosecond or an hour, so the verdicts depend on no clock.
func TestBenchEndsAsItsBaselineSays(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "baseline.json")
	for median, status := range map[string]int{"1e-9": exitStatus(errUnsound), "3.6e9": 0} {
		baseline := `{"format": 1, "benchmark": "latency", "options": {"sizes": {"min": 8, "max": 8}}, "ranks": [{}, {}],
			"rows": [{"size": 8, "time": {"median_us": ` + median + `}}]}`
		if err := os.WriteFile(path, []byte(baseline), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := exec.CommandContext(t.Context(), self, "bench", "latency", "-m", "8:8", "-i", "2", "-x", "1", "--confirm", "0", "--tolerance", "10%", "--baseline", path)
		output, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(output), "tolerance of 10% ") ||
			strings.Contains(string(output), "slower than the baseline: 1 of 1 results, such as size 8B: ") != (status != 0) {
			t.Errorf("against %s us: got %v, after\n%s", median, cmd.ProcessState, output)
		}
	}
}
