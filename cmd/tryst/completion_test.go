package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestCompletion(t *testing.T) {
	const files, folders, neither = cobra.ShellCompDirectiveDefault, cobra.ShellCompDirectiveFilterDirs, cobra.ShellCompDirectiveNoFileComp
	for _, c := range []struct {
		line, offer string
		paths       cobra.ShellCompDirective
	}{
		{"ver", "version", neither},
		{"completion ", "zsh", neither},
		{"run --transp", "--transport", neither},
		{"run --transport ", "rdma", neither},
		{"run --transport shm,", "shm,tcp", neither},
		{"bench latency --protocol ", "sender-get", neither},
		{"tune --against ", "sender-get", neither},
		{"run -n ", "", neither},
		{"run -n 4 ", "", files},
		{"run -n 4 ./program --transp", "", files},
		{"run --hostfile ", "", files},
		{"tune ./", "", files},
		{"tune rep", "report", files},
		{"tune record -o ", "", folders},
		{"tune report ", "", folders},
		{"doctor ", "", neither},
	} {
		out, err := printed(append([]string{cobra.ShellCompNoDescRequestCmd}, strings.Split(c.line, " ")...)...)
		lines := strings.Fields(out)
		if err != nil || len(lines) == 0 {
			t.Fatalf("%q: printed %q, %v", c.line, out, err)
		}
		offers, directive := lines[:len(lines)-1], lines[len(lines)-1]
		if directive != fmt.Sprintf(":%d", c.paths) || c.offer == "" && len(offers) > 0 || c.offer != "" && !slices.Contains(offers, c.offer) {
			t.Errorf("%q: got %q, want %q and :%d", c.line, lines, c.offer, c.paths)
		}
	}
}

func TestCompletionNeedsAKnownShell(t *testing.T) {
	for _, args := range [][]string{{"completion"}, {"completion", "tcsh"}, {"completion", "bash", "zsh"}} {
		if out, err := printed(args...); out != "" || err == nil || !strings.Contains(err.Error(), "bash, zsh, fish") {
			t.Errorf("%q printed %q, %v", args, out, err)
		}
	}
}
