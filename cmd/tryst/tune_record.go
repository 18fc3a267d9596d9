package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/tool/launch"
	"github.com/tryst/tryst/internal/tool/tune/kernelview"
)

const defaultTraceDir = "tryst-trace"

func tuneRecordCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "record [-o DIR] [-n N] [flags] PROGRAM [ARGS...]",
		Short: "Run a program as tryst run does, and record its messages",
		Long: `Run a program as tryst run does, and record its messages and collectives in a folder,
in place of an earlier trace. tryst tune report then shows where it waited.
The exit status is the job's.

As root, or with CAP_BPF and CAP_PERFMON, it also records for how long the ranks
on this host waited for a CPU, and their TCP retransmissions.`,
		Example: "  tryst tune record -n 4 -- ./program --its-own-flag",
	}
	dir := cmd.Flags().StringP("output", "o", defaultTraceDir, "the `folder` for the trace")
	newJob := jobFlags(cmd)
	refused := refuseFlags(cmd, "is set by this command: give the folder with -o", "trace")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refused(); err != nil {
			return err
		}
		job, err := newJob(args)
		if err != nil {
			return err
		}
		return recordJob(cmd.Context(), job, *dir)
	}
	return cmd
}

// recordJob runs job, and leaves its trace in dir in place of an earlier one.
func recordJob(ctx context.Context, job launch.Job, dir string) error {
	if len(job.Argv) == 0 {
		return launch.Run(ctx, job) // which says what is wrong, while the earlier trace stays
	}
	if _, err := exec.LookPath(job.Argv[0]); err != nil && len(job.Hosts) == 0 {
		return launch.Run(ctx, job) // likewise
	}
	dir, err := filepath.Abs(dir) // a rank may change its folder
	if err == nil {
		err = clearTrace(dir)
	}
	if err != nil {
		return fmt.Errorf("preparing the trace's folder: %w", err)
	}
	job.Env = append(slices.Clip(job.Env), settings.Trace+"="+dir)
	defer watchKernel(job, dir)()
	return launch.Run(ctx, job)
}

// watchKernel keeps a kernel view in dir until stop is called, or says in a line why it cannot.
func watchKernel(job launch.Job, dir string) (stop func()) {
	say := func(text string) {
		line, _, _ := strings.Cut(text, "\n")
		fmt.Fprintln(cmp.Or(job.Stderr, io.Discard), "tryst:", line)
	}
	view, err := kernelview.Start(dir, cmp.Or(job.Ranks, 4*runtime.NumCPU()))
	if err != nil {
		say("recording without the kernel view: " + err.Error())
		return func() {}
	}
	if len(job.Hosts) > 0 {
		say("the kernel view covers only the ranks that start on this host without ssh")
	}
	return func() {
		if err := view.Stop(); err != nil {
			say("the kernel view is incomplete: " + err.Error())
		}
	}
}

var traceFileName = regexp.MustCompile(`^(rank|kernel-.*)-\d+\.json(\.new)?$`)

// clearTrace makes dir, or removes the trace in it. It removes nothing if some other file has a trace's name.
func clearTrace(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var old []string
	for _, entry := range entries {
		if !traceFileName.MatchString(entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if !entry.Type().IsRegular() || !startsAsTrace(path) {
			return fmt.Errorf("%s is no trace, and is in the way of one; move it, or record elsewhere", path)
		}
		old = append(old, path)
	}
	for _, path := range old {
		if err := os.Remove(path); err != nil && !os.IsNotExist(err) {
			return err
		}
	}
	return nil
}

// startsAsTrace accepts a file that a kill has cut short, or that another host's command has just removed.
func startsAsTrace(path string) bool {
	const start = `{"Version":`
	file, err := os.Open(path)
	if err != nil {
		return os.IsNotExist(err)
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, int64(len(start))))
	return err == nil && bytes.HasPrefix([]byte(start), head)
}
