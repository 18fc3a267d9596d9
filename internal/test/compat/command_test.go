package compat

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/rendezvous"
)

func TestSettings(t *testing.T) {
	var lines []string
	for _, s := range settings.Table {
		line := s.Name + " --" + s.Flag
		if s.Default != "" {
			line += " default " + s.Default
		}
		lines = append(lines, line)
	}
	for _, p := range rendezvous.Forceable() {
		lines = append(lines, settings.Protocol+"="+p.String())
	}
	checkListing(t, "settings.txt", lines)
}

func TestCommand(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the command, which takes seconds")
	}
	dependOn(t, "cmd/tryst", "bench", "internal/tool/launch", "internal/tool/tune", "internal/tool/tune/view")
	tryst := command(filepath.Join(t.TempDir(), "tryst"))
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", string(tryst), module+"cmd/tryst")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	t.Run("has its commands and flags", func(t *testing.T) {
		checkListing(t, "commands.txt", tryst.describe(t))
	})
	t.Run("reports on the sample trace", func(t *testing.T) {
		if report := tryst.run(t, "tune", "report", samples+"trace-1"); !strings.Contains(report, "relay/main.go:40") {
			t.Errorf("the report does not name the program's Send:\n%s", report)
		}
	})
}

// A command is the path of tryst.
type command string

func (c command) run(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), string(c), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("tryst %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}

var (
	commandList = regexp.MustCompile(`(?m)^.*Commands:\n((?:  .*\n)+)`)
	// A flag's line has its letter, its name, its argument and its default, all but the name optional.
	flagLine = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--?[\w-]+)([ =]\S+)?  .*?(?:\(default ("[^"]*"|\S+)\))?$`)
)

// describe lists a command, its flags and those below it, as its help shows them: hidden flags are not offered.
func (c command) describe(t *testing.T, path ...string) []string {
	t.Helper()
	help := c.run(t, append(slices.Clip(path), "--help")...)
	name := strings.Join(append([]string{"tryst"}, path...), " ")
	lines := []string{name}

	flags := flagLine.FindAllStringSubmatch(help, -1)
	flags = slices.DeleteFunc(flags, func(f []string) bool { return f[2] == "--help" })
	others := slices.DeleteFunc(slices.Clone(flags), func(f []string) bool {
		return slices.ContainsFunc(settings.Table, func(s settings.Setting) bool { return f[2] == "--"+s.Flag })
	})
	if len(flags)-len(others) == len(settings.Table) {
		flags, lines = others, append(lines, name+" has the flags of settings.txt")
	}
	for _, f := range flags {
		line := name + " " + f[2]
		if strings.HasPrefix(f[3], " ") {
			line += " VALUE"
		}
		if f[4] != "" {
			line += " default " + f[4]
		}
		if lines = append(lines, line); f[1] != "" {
			lines = append(lines, name+" "+f[1]+" is "+f[2])
		}
	}

	for _, list := range commandList.FindAllStringSubmatch(help, -1) {
		for entry := range strings.Lines(list[1]) {
			lines = append(lines, c.describe(t, append(slices.Clip(path), strings.Fields(entry)[0])...)...)
		}
	}
	return lines
}
