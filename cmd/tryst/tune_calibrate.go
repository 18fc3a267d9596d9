package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/tool/launch"
	"github.com/tryst/tryst/internal/tool/tune/calibrate"
)

func tuneCalibrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "calibrate",
		Short: "Measure what each transport costs, and print the choices that follow",
		Long: `Measure the latency of each transport and its ways to move bytes, and print the
protocol that the selector then chooses for each size and arrival order.

It starts two ranks on this host for each transport. Under a launcher, it
measures the transport that its two ranks get.`,
		Example: "  tryst tune calibrate\n  tryst run --hosts node0,node1 tryst tune calibrate",
		Args:    noArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	each := cmd.Flags().Duration("time", 100*time.Millisecond, "how long to measure each size")
	environment := settingFlags(cmd)
	refused := refuseFlags(cmd, "would change what is measured", "protocol", "trace", "profile", "check")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := refused(); err != nil {
			return err
		}
		env, err := environment()
		if err != nil {
			return err
		}
		if *each <= 0 {
			return errors.New("--time must be above zero, such as 100ms")
		}
		measure := calibrateEach
		if boot.Launched(append(os.Environ(), env...)) {
			measure = calibrateAsRank
		}
		transports, err := measure(cmd.Context(), env, *each)
		if err != nil || transports == nil {
			return err
		}
		report := calibrate.Report{Format: calibrate.Format, Transports: transports}
		if *asJSON {
			return report.WriteJSON(cmd.OutOrStdout())
		}
		return report.WriteText(cmd.OutOrStdout())
	}
	return cmd
}

// calibrateEach runs this command as a job for each transport allowed. It fails only if all do.
func calibrateEach(ctx context.Context, env []string, each time.Duration) (all []calibrate.Transport, _ error) {
	s, settingsErr := settings.Load(append(os.Environ(), env...))
	self, selfErr := os.Executable()
	cpus, cpusErr := bench.CPUs(0)
	if err := cmp.Or(settingsErr, selfErr, cpusErr); err != nil {
		return nil, err
	}
	var problems []error
	for _, name := range s.Transports {
		var stdout, stderr bytes.Buffer
		err := launch.Run(ctx, launch.Job{
			Ranks: 2, Argv: []string{self, "tune", "calibrate", "--json", "--time", each.String()},
			Env: append(slices.Clip(env), settings.Transport+"="+name), Bind: len(cpus) >= 2, Stdout: &stdout, Stderr: &stderr,
		})
		var exit *launch.ExitError
		if errors.As(err, &exit) && exit.Status == 1 { // the rank has said why, and has not crashed
			line, _, _ := strings.Cut(strings.ReplaceAll(stderr.String(), "tryst: ", ""), "\n")
			line = cmp.Or(line, err.Error())
			all, problems = append(all, calibrate.Transport{Name: name, Problem: line}), append(problems, fmt.Errorf("%s: %s", name, line))
			continue
		}
		var report calibrate.Report
		if err := cmp.Or(err, json.Unmarshal(stdout.Bytes(), &report)); err != nil {
			return nil, fmt.Errorf("measuring %s: %w", name, err)
		}
		all = append(all, report.Transports...)
	}
	if len(problems) == len(all) {
		return nil, errors.Join(problems...)
	}
	return all, nil
}

// calibrateAsRank returns results on rank 0 alone.
func calibrateAsRank(ctx context.Context, env []string, each time.Duration) (results []calibrate.Transport, err error) {
	err = asRank(ctx, env, func(world *engine.Comm) error {
		t, err := calibrate.Measure(ctx, world, each)
		if world.Rank() == 0 {
			results = append(results, t)
		}
		return err
	})
	return results, err
}
