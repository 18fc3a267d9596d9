// Command compare measures tryst and MPI libraries in turns, and prints the
// ratios of their times beside the project's targets. It is a tool for
// developers; docs/benchmarks.md describes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/bench/view"
)

type options struct {
	mpiccs            []string
	rows, plot        string
	baselineDir, only string
	rounds, starting  int
	time, timeout     time.Duration
	mean, markdown    bool
	verbose           bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:               "compare",
		Short:             "Measure tryst and MPI libraries in turns",
		Args:              cobra.NoArgs,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE:              func(cmd *cobra.Command, _ []string) error { return run(cmd, o) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.mpiccs, "mpicc", nil, "an MPI's compiler `PATH`, with mpiexec beside it; may be repeated (default: those of scripts/install-peers)")
	flags.StringVar(&o.baselineDir, "baseline", "", "also measure the checkout of tryst in `DIR`, and print our time over its")
	flags.StringVar(&o.rows, "rows", "", "measure only the rows whose names match `REGEXP`")
	flags.StringVar(&o.only, "only", "", "run the rows that have both placements only `bound` or only unbound")
	flags.IntVar(&o.rounds, "rounds", 10, "how often every library measures every row")
	flags.DurationVar(&o.time, "time", 20*time.Millisecond, "length of one measurement")
	flags.DurationVar(&o.timeout, "timeout", 20*time.Second, "how long a job may take to start, or to answer")
	flags.IntVar(&o.starting, "start-ranks", 256, "the ranks of the job whose start is timed")
	flags.BoolVar(&o.mean, "mean", false, "take the mean of a measurement's samples, not the median")
	flags.BoolVar(&o.markdown, "markdown", false, "print Markdown")
	flags.BoolVarP(&o.verbose, "verbose", "v", false, "also print every configuration's time, and the grid of scenarios")
	flags.StringVar(&o.plot, "plot", "", "also draw the ratios in `FILE`.svg or FILE.png")
	cmd.AddCommand(&cobra.Command{
		Use: "rank SOCKET", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return serve(cmd.Context(), args[0]) },
	})
	return cmd
}

func run(cmd *cobra.Command, o options) error {
	if o.rounds < 1 || o.starting < 1 || o.time <= 0 || o.timeout <= 0 {
		return errors.New("--rounds, --start-ranks, --time and --timeout must be above zero")
	}
	if o.placements() == nil {
		return fmt.Errorf("--only must be bound or unbound, not %q", o.only)
	}
	if o.plot != "" {
		if err := view.CheckPlotFile(o.plot); err != nil {
			return err
		}
	}
	wanted, err := regexp.Compile(o.rows)
	if err != nil {
		return fmt.Errorf("--rows: %w", err)
	}
	c := &comparison{options: o}
	if err := c.choose(wanted); err != nil {
		return err
	}
	if c.dir, err = os.MkdirTemp("", "tryst-compare"); err != nil {
		return err
	}
	defer os.RemoveAll(c.dir)

	if err := c.enter(cmd.Context()); err != nil {
		return err
	}
	if err := c.measure(cmd.Context()); err != nil {
		return err
	}
	if err := c.write(cmd.OutOrStdout()); err != nil {
		return err
	}
	if o.plot != "" {
		if err := c.draw(); err != nil {
			return err
		}
	}
	if len(c.failures) > 0 {
		return errors.New("the comparison is incomplete: see the failures above")
	}
	return nil
}
