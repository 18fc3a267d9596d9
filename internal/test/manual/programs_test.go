package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	// The programs import the engine, so a change to it must not leave a cached pass standing.
	_ "github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/tool/launch"
)

const (
	readme   = "README.md"
	tutorial = "docs/tutorial.md"

	// patience bounds every wait. No test that passes comes near it.
	patience = time.Minute
)

// block returns a page's first Go block that contains a text, and the first block of output after it.
func block(t *testing.T, page, containing string) (code, output string) {
	t.Helper()
	for _, match := range fenced.FindAllStringSubmatch(read(t, root, page), -1) {
		language, text := match[1], match[2]
		switch {
		case code == "" && language == "go" && strings.Contains(text, containing):
			code = text
		case code != "" && language == "text":
			return code, text
		}
	}
	if code == "" {
		t.Fatalf("%s has no Go block with %q", page, containing)
	}
	return code, ""
}

// withMain makes a whole program of the README's functions. Its main function evaluates call, which is an error.
func withMain(functions, call string) string {
	return `package main
import ("context"; "errors"; "fmt"; "log"; "github.com/tryst/tryst/engine")
var _ = errors.Join // Not every block needs this package.
func main() {
	ctx := context.Background()
	if err := ` + call + `; err != nil {
		log.Fatal(err)
	}
}
` + functions
}

// build compiles a program against this checkout, and returns its path.
func build(t *testing.T, code string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "main")
	ok(t, os.WriteFile(program+".go", []byte(code), 0o666))
	output, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-w", "-o", program, program+".go").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

func wantOutput(t *testing.T, job launch.Job, want string) {
	t.Helper()
	var stdout, stderr strings.Builder
	job.Stdout, job.Stderr, job.Timeout = &stdout, &stderr, patience
	err := launch.Run(t.Context(), job)
	if err != nil || stdout.String() != want || strings.Contains(stderr.String(), "rely on buffering") {
		t.Errorf("%d ranks with %q: %v\n%s%swant:\n%s", job.Ranks, job.Env, err, &stdout, &stderr, want)
	}
}

func TestReadmeJob(t *testing.T) {
	code, _ := block(t, readme, "func run(")
	argv := []string{build(t, withMain(code, "engine.Run(ctx, run)"))}
	wantOutput(t, launch.Job{Ranks: 3, Argv: argv}, strings.Repeat("the ranks add up to 3\n", 3))
}

func TestTutorialFirstJob(t *testing.T) {
	code, want := block(t, tutorial, "world.Transport(")
	wantOutput(t, launch.Job{Ranks: 3, Argv: []string{build(t, code)}}, want)
}

func TestTutorialHalo(t *testing.T) {
	code, want := block(t, tutorial, "engine.NoRank")
	argv := []string{build(t, code)}
	wantOutput(t, launch.Job{Ranks: 1, Argv: argv}, want)
	wantOutput(t, launch.Job{Ranks: 3, Argv: argv}, want)
	wantOutput(t, launch.Job{Ranks: 4, Argv: argv, Env: []string{"TRYST_CHECK=1"}}, want)

	// A shell on this host stands in for ssh.
	hosts := []launch.Host{{Name: "node1", Slots: 2, Counted: true}, {Name: "node2", Slots: 2, Counted: true}}
	env := []string{"TRYST_TRANSPORT=tcp", "TRYST_INTERFACES=lo"}
	wantOutput(t, launch.Job{Ranks: 4, Argv: argv, Env: env, Hosts: hosts, SSH: `sh -c 'exec sh -c "$2"' ssh`}, want)
}
