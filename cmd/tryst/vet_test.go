package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The engine here is a stand-in that imports nothing, since go vet runs its tool on every dependency.
var vetModule = map[string]string{
	"go.mod": "module github.com/tryst/tryst\n\ngo 1.26\n",
	"engine/engine.go": `package engine
type Comm struct{}
type Request struct{}
func Isend(c *Comm, dst, tag int, buf []byte) Request { return Request{} }
`,
	"app.go": `package app
import "github.com/tryst/tryst/engine"
func f(buf []byte) { engine.Isend(nil, 1, 0, buf) }
`,
}

// Go vet starts its tool by path, so it cannot give it commandName.
func init() {
	if os.Getenv("BE_TRYST") != "" {
		main()
		os.Exit(0)
	}
}

func TestVetRunsAloneAndUnderGoVet(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "engine"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range vetModule {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	const report = "app.go:3:22: the request of Isend on buf is dropped"
	for _, c := range []struct {
		args   []string
		status int
		output string
	}{
		{[]string{self, "vet"}, 1, report},
		{[]string{"go", "vet", "-vettool=" + self, "./..."}, 1, report},
		{[]string{self, "vet"}, 1, "tryst: vet has something to report"},
		{[]string{self, "vet", "-json"}, 0, "the request of Isend on buf is dropped"},
		{[]string{self, "vet", "-fix"}, 0, ""},
		{[]string{self, "vet", "-requests=false", "./..."}, 0, ""},
		{[]string{self, "vet", "./absent"}, 1, "absent"},
		{[]string{self, "vet", "--help"}, 0, "-overlap=false"},
		{[]string{self, "run", "-n", "1", "echo", "app.cfg"}, 0, "app.cfg"},
	} {
		cmd := exec.Command(c.args[0], c.args[1:]...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "BE_TRYST=1", "GOWORK=off")
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != c.status || !strings.Contains(string(out), c.output) || c.output == "" && len(out) > 0 {
			t.Errorf("%q: got %v and %q, want status %d and %q", c.args[1:], err, out, c.status, c.output)
		}
	}
}
