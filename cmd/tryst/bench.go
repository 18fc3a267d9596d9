package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
	"github.com/tryst/tryst/bench/view"
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/tool/launch"
)

// errUnsound ends a check that ran, and found something wrong.
var errUnsound = errors.New("not sound")

// A regressionError is an errUnsound in words of its own.
type regressionError string

func (e regressionError) Error() string { return string(e) }
func (regressionError) Unwrap() error   { return errUnsound }

// A percent is a flag's number, which may end in "%".
type percent float64

func (p *percent) Set(text string) error {
	value, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err != nil {
		return errors.New("give a percentage, such as 10 or 10%")
	}
	*p = percent(value)
	return nil
}

func (p *percent) String() string { return fmt.Sprint(float64(*p)) }
func (*percent) Type() string     { return "percent" }

// maxTolerance is in percent.
const maxTolerance = 10_000

const whoStartsRanks = `A benchmark starts its own ranks on this host. If a launcher has started it as a rank,
the launcher decides their number and their CPUs, and rank 0 prints.`

func newBenchCommand() *cobra.Command {
	var names []string
	cmd := &cobra.Command{
		Use:   "bench NAME [flags]",
		Short: "Measure latency, bandwidth, overlap and memory, or test a fabric",
		Long: "Measure latency, bandwidth, overlap and memory, in the manner of the OSU micro-benchmarks,\n" +
			"or test a fabric.\n\n" + whoStartsRanks,
		Example: `  tryst bench latency
  tryst bench bw -m 4K:1M --transport tcp --plot bw.svg
  tryst run --hosts node0,node1 tryst bench latency`,
		Args:               cobra.ArbitraryArgs,
		DisableFlagParsing: true, // the flags are a benchmark's, and none has been named
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 || asksForHelp(args[:1]):
				return cmd.Help()
			case strings.HasPrefix(args[0], "-"):
				return fmt.Errorf("name a benchmark before %s; there are %s", args[0], strings.Join(names, ", "))
			}
			return fmt.Errorf("no benchmark is called %q; there are %s", args[0], strings.Join(names, ", "))
		},
	}
	for _, b := range suite.All() {
		names = append(names, b.Name)
		cmd.AddCommand(newBenchmarkCommand(b))
	}
	return cmd
}

// A benchRun is one benchmark with its flags.
type benchRun struct {
	suite.Benchmark
	options         suite.Options
	ranks           int
	bind            bool
	json, benchstat bool
	plot, baseline  string
	rule            suite.Rule
	events          bool // this is a rank of "tryst bench" itself, which does the printing
	settings        func() ([]string, error)
}

func newBenchmarkCommand(b suite.Benchmark) *cobra.Command {
	r := &benchRun{Benchmark: b, options: b.Defaults, ranks: 2, bind: true, rule: suite.Rule{Tolerance: suite.UsualRule.Tolerance}}
	cmd := &cobra.Command{Use: b.Name, Short: b.Short, Long: b.Short + ".\n\n" + whoStartsRanks, Args: noArgs, RunE: r.run}

	flags := cmd.Flags()
	flags.BoolVar(&r.json, "json", false, "print JSON")
	switch b.Kind {
	case bench.AllToAll:
		r.channelsFlags(cmd)
	case bench.Tournament:
		r.fabricFlags(cmd)
	case bench.Endurance:
		r.driftFlags(cmd)
	default:
		r.sweepFlags(cmd)
	}
	flags.StringVar(&r.plot, "plot", "", "also draw the results in `FILE`.svg or FILE.png")
	flags.StringVar(&r.baseline, "baseline", "", "compare with `FILE`, which --json printed; the exit status is 3 if a result is slower")
	flags.Var((*percent)(&r.rule.Tolerance), "tolerance", "by how many `percent` a time may be above the baseline's")
	if b.Kind != bench.Endurance { // which runs only once
		flags.DurationVar(&r.rule.Confirm, "confirm", suite.UsualRule.Confirm, "for how long to repeat the run while a time is worse than the baseline's")
	}
	flags.BoolVar(&r.events, "events", false, "")
	flags.Lookup("events").Hidden = true
	r.settings = settingFlags(cmd)
	return cmd
}

func (r *benchRun) sweepFlags(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &r.options
	r.methodFlags(cmd, "message sizes in bytes, or with K, M or G for powers of 1024; one size is 64K:64K")
	if o.Pairings > 0 {
		flags.IntVar(&o.Pairings, "pairings", o.Pairings, "random pairings to measure for each size")
		flags.Uint64Var(&o.Seed, "seed", o.Seed, "the seed of the pairings")
	}
	if o.LoadSize > 0 {
		flags.Var((*bench.Size)(&o.LoadSize), "load-size", "the size of the messages that make the load")
	}
	r.jobFlags(cmd)
}

func (r *benchRun) driftFlags(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &r.options
	flags.VarP(&o.Sizes, "message-size", "m", "the message sizes for latency and for bandwidth")
	flags.IntVarP(&o.Window, "window-size", "W", o.Window, "messages in flight")
	flags.DurationVar(&o.Duration, "duration", o.Duration, "the length of the run")
	flags.IntVar(&o.Intervals, "intervals", o.Intervals, "into how many rows the run is cut")
	r.jobFlags(cmd)
}

// jobFlags are those of a benchmark that times one job, on the user's choice of data.
func (r *benchRun) jobFlags(cmd *cobra.Command) {
	if r.Ranks == suite.TwoPairs {
		r.ranks = 4
	}
	cmd.Example = fmt.Sprintf("  tryst bench %s --transport tcp --plot %[1]s.svg\n  srun --mpi=pmi2 -N 2 -n %d tryst bench %[1]s --json", r.Name, r.ranks)
	flags, o := cmd.Flags(), &r.options
	flags.BoolVar(&r.benchstat, "benchstat", false, "print Go's benchmark format, for benchstat")
	ranksHelp := "ranks to start" + map[suite.Ranks]string{
		suite.Two: ", which must be 2", suite.Pairs: ", an even number", suite.TwoPairs: ", an even number from 4",
	}[r.Ranks]
	flags.IntVarP(&r.ranks, "ranks", "n", r.ranks, ranksHelp)
	flags.BoolVar(&r.bind, "bind", true, "pin each rank to a CPU, if there are enough; --bind=false does not")
	if r.Kind.Empty() {
		return // it has no data
	}
	flags.BoolVarP(&o.Validate, "validation", "c", false, "check every byte of every message (implies --fresh)")
	flags.BoolVar(&o.Fresh, "fresh", false, "send newly written data, not the same bytes again")
	flags.BoolVar(&o.Alloc, "alloc", false, "use buffers from engine.Alloc")
}

func (r *benchRun) methodFlags(cmd *cobra.Command, sizesHelp string) {
	flags, o := cmd.Flags(), &r.options
	if !r.Kind.Empty() {
		flags.VarP(&o.Sizes, "message-size", "m", sizesHelp)
	}
	flags.IntVarP(&o.Iterations, "iterations", "i", o.Iterations, "timed iterations for each result")
	flags.IntVarP(&o.Warmup, "warmup", "x", o.Warmup, "untimed iterations before them")
	if o.Iterations == bench.Automatic {
		flags.Lookup("iterations").DefValue = "as many as fit in --time"
		flags.Lookup("warmup").DefValue = "a third of --time"
		flags.DurationVar(&o.Time, "time", o.Time, "how long to measure each size")
	}
	if o.Window > 0 {
		flags.IntVarP(&o.Window, "window-size", "W", o.Window, "messages in flight")
	}
	if o.Goroutines > 0 {
		flags.IntVarP(&o.Goroutines, "goroutines", "t", o.Goroutines, "goroutines in each rank")
	}
}

func (r *benchRun) channelsFlags(cmd *cobra.Command) {
	cmd.Example = "  tryst bench channels -n 128 --plot channels.svg"
	flags, o := cmd.Flags(), &r.options
	flags.IntVarP(&r.ranks, "ranks", "n", 32, "ranks to start, and so the size of the largest job")
	flags.VarP(&o.Sizes, "message-size", "m", "message sizes of the all-to-all; latency is measured at the smallest")
	flags.IntVarP(&o.Iterations, "iterations", "i", o.Iterations, "rounds of the all-to-all for each size")
	flags.DurationVar(&o.Time, "time", o.Time, "how long to measure latency in each job; 0 leaves it out")
}

func (r *benchRun) fabricFlags(cmd *cobra.Command) {
	cmd.Long = r.Short + ".\n\nStart it with a rank on each host. The exit status is 3 if a limit is passed or a payload is wrong."
	cmd.Example = "  srun --mpi=pmix -N 64 --ntasks-per-node 1 tryst bench fabric --plot fabric.svg"
	flags, limits := cmd.Flags(), &r.options.Limits
	flags.Var(&limits.MinBandwidth, "min-bandwidth", "a link's least MB/s, or percentage of the typical link's; 0 for any")
	flags.Var(&limits.MaxLatency, "max-latency", "a link's most microseconds, or percentage of the typical link's; 0 for any")
	flags.Uint64Var(&limits.MaxErrors, "max-errors", 0, "by how much an error counter of a port may grow")
	r.methodFlags(cmd, "the message sizes for latency and for bandwidth")
	flags.IntVarP(&r.ranks, "ranks", "n", r.ranks, "with no launcher, ranks to start here, each standing for a host")
}

func (r *benchRun) run(cmd *cobra.Command, _ []string) (err error) {
	var env []string
	if !r.events { // else the settings are in the environment already
		if env, err = r.settings(); err != nil {
			return err
		}
	}
	if flags := cmd.Flags(); flags.Changed("size") && !flags.Changed("root") && os.Getenv(settings.Root) == "" {
		return errors.New("--size is the number of ranks in a job that meets at a --root; for the size of messages, give -m MIN:MAX")
	}
	if r.json && r.benchstat {
		return errors.New("give --json or --benchstat, not both")
	}
	if err := r.Check(r.options, r.ranks); err != nil {
		return err
	}
	switch {
	case (cmd.Flags().Changed("tolerance") || cmd.Flags().Changed("confirm")) && r.baseline == "":
		return errors.New("each of --tolerance and --confirm needs --baseline")
	case r.rule.Confirm < 0:
		return errors.New("--confirm cannot be negative")
	case !(r.rule.Tolerance >= 0 && r.rule.Tolerance <= maxTolerance):
		return fmt.Errorf("--tolerance must be from 0 to %d", maxTolerance)
	}
	if r.plot != "" {
		if err := view.CheckPlotFile(r.plot); err != nil {
			return err
		}
	}
	out := cmd.OutOrStdout()
	progress, erase := progressBar(r.Name)
	if r.events {
		// A broken pipe shows when the report is written.
		progress = func(done, total int) { _ = suite.Event{Done: done, Total: total}.Write(out) }
	}
	measure := r.startRanks
	if boot.Launched(append(os.Environ(), env...)) {
		measure = r.beRank
	}
	report, err := measure(cmd.Context(), env, progress)
	erase()
	if err != nil || report == nil {
		return err
	}
	if err := r.print(out, report); err != nil || r.events {
		return err
	}
	if report.Fabric != nil && len(report.Fabric.Findings) > 0 {
		return fmt.Errorf("the fabric is %w: %s", errUnsound, report.Fabric.Findings[0].Text)
	}
	if worse := view.Regressions(report); len(worse) > 0 {
		return regressionError(fmt.Sprintf("slower than the baseline: %d of %d results, such as %s",
			len(worse), len(report.Baseline.Changes), worse[0]))
	}
	return nil
}

// startRanks runs this same command line as a job, and follows its rank 0.
func (r *benchRun) startRanks(ctx context.Context, env []string, progress bench.Progress) (*suite.Report, error) {
	if r.baseline != "" { // Rank 0 would refuse it too, but amid the errors of a failed job.
		if _, err := r.ReadBaseline(r.baseline, r.options, r.ranks); err != nil {
			return nil, err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cpus, err := bench.CPUs(0)
	if err != nil {
		return nil, err
	}
	args := os.Args[1:]
	argv := slices.Concat([]string{self}, slices.Insert(slices.Clone(args), slices.Index(args, r.Name)+1, "--events"))

	events, stdout := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		defer stdout.Close()
		ended <- launch.Run(ctx, launch.Job{
			Ranks: r.ranks, Argv: argv, Env: env, Bind: r.bind && r.ranks <= len(cpus), Stdout: stdout, Stderr: os.Stderr,
		})
	}()
	report, err := suite.Follow(events, progress)
	_, _ = io.Copy(io.Discard, events) // the job must not block on its output
	if jobErr := <-ended; jobErr != nil {
		return nil, jobErr
	}
	return report, err
}

// beRank returns a report on rank 0 alone.
func (r *benchRun) beRank(ctx context.Context, env []string, progress bench.Progress) (report *suite.Report, err error) {
	err = asRank(ctx, env, func(world *engine.Comm) (err error) {
		if r.baseline == "" {
			report, err = r.Run(ctx, world, r.options, progress)
		} else {
			report, err = r.RunAgainst(ctx, world, r.options, r.baseline, r.rule, progress)
		}
		return err
	})
	return report, err
}

// asRank joins the job that has started this process, with those settings, for as long as work takes.
func asRank(ctx context.Context, env []string, work func(world *engine.Comm) error) (err error) {
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	world, err := engine.Init(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, world.Close(ctx)) }()
	return work(world)
}

func (r *benchRun) print(out io.Writer, report *suite.Report) (err error) {
	switch {
	case r.events:
		return suite.Event{Report: report}.Write(out)
	case r.json:
		err = report.WriteJSON(out)
	case r.benchstat:
		err = view.WriteBenchstat(out, report)
	default:
		err = view.WriteText(out, report)
	}
	if err != nil || r.plot == "" {
		return err
	}
	return view.Plot(r.plot, report)
}

// progressBar draws on a terminal, from the first call of progress until erase.
func progressBar(name string) (progress bench.Progress, erase func()) {
	var bar *progressbar.ProgressBar
	progress = func(done, total int) {
		if bar == nil || done == 0 { // A run may be repeated.
			bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(name),
				progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
				progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
		}
		_ = bar.Set(done)
	}
	return progress, func() {
		if bar != nil {
			_ = bar.Finish()
		}
	}
}
