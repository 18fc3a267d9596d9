package main

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tryst/tryst/internal/test/softverbs"
)

// A baseline is another checkout of tryst, which takes its turns beside the work tree. Its
// own "tryst run" starts its own "compare rank", so none of the work tree's code is in its jobs.
type baseline struct {
	tryst, compare string   // the paths of its commands
	rows           []string // the names of those that it can measure
}

// buildBaseline builds the commands of a checkout into dir.
func buildBaseline(ctx context.Context, checkout, dir string, starting int) (*baseline, error) {
	build := exec.CommandContext(ctx, "go", "build", "-C", checkout, "-o", dir, "./cmd/tryst", "./bench/compare")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, withOutput(fmt.Errorf("building %s: %w", checkout, err), string(output))
	}
	b := &baseline{tryst: filepath.Join(dir, "tryst"), compare: filepath.Join(dir, "compare")}
	var err error
	b.rows, err = listRows(ctx, b.compare, starting)
	return b, err
}

// listRows asks a build of this command for no row at all, which it refuses with the names of all.
func listRows(ctx context.Context, compare string, starting int) ([]string, error) {
	output, err := exec.CommandContext(ctx, compare, "--rows", "^$", "--start-ranks", strconv.Itoa(starting)).CombinedOutput()
	_, names, found := strings.Cut(string(output), "matches none of:")
	if !found {
		return nil, withOutput(fmt.Errorf("its compare command does not list its rows: %w", err), string(output))
	}
	return strings.Fields(names), nil
}

func (b *baseline) contender(a arena) *contender {
	args := []string{"run", "-n", strconv.Itoa(a.ranks)}
	if !a.unbound {
		args = append(args, "--bind")
	}
	if a == tcp || a.transport == "rdma" {
		args = append(args, "--transport", a.transport)
	}
	return &contender{name: "baseline", arena: a, ours: true, isBaseline: true, run: func(ctx context.Context, socket string, output io.Writer) error {
		argv, err := confine(a, b.compare, "rank", socket)
		if err != nil {
			return err
		}
		if a.transport != "rdma" {
			return runLauncher(ctx, b.tryst, slices.Concat(args, argv), nil, output)
		}
		return onAdapter(a, func(fabric *softverbs.Fabric) error {
			return runLauncher(ctx, b.tryst, slices.Concat(args, argv), fabric.Env(), output)
		})
	}}
}
