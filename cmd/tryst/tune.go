package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/tool/launch"
	"github.com/tryst/tryst/internal/tool/tune"
	"github.com/tryst/tryst/internal/tool/tune/gain"
	"github.com/tryst/tryst/internal/tool/tune/view"
	"github.com/tryst/tryst/rendezvous"
)

const (
	maxRuns               = 1000
	pageName, profileName = "report.html", "tryst.profile"
)

// A tuning is what the flags of tryst tune ask for.
type tuning struct {
	dir     string
	runs    int
	against string
	cost    bool
	// insists says that --runs was given, which asks for a measurement even if no trial has gained.
	insists bool
}

func newTuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tune [-n N] [flags] PROGRAM [ARGS...]",
		Short: "Find what would make a program faster, and try it",
		Long: `Record a program as tryst run would run it, and report the changes that would shorten
the run most. Then try other protocols and settings in real runs, and keep those that a
fresh set of runs confirms. The commands below do single steps.

The program must be safe to repeat: it runs once to be recorded, up to 36 times for
the trials, and --runs times for each way that is confirmed or compared.
The output is shown once, and every run gets the same input, or none from a terminal.
A run that fails ends the command with its status.`,
		Example: `  tryst tune -n 4 -- ./program --its-own-flag
  tryst tune -n 4 --runs 30 --against sender-get --cost -- ./program`,
		SuggestionsMinimumDistance: 2,
	}
	cmd.AddCommand(tuneRecordCommand(), tuneCalibrateCommand(), tuneReportCommand(), tuneProfileCommand())

	var t tuning
	flags := cmd.Flags()
	flags.StringVarP(&t.dir, "output", "o", defaultTraceDir, "the `folder` for the trace, "+pageName+" and "+profileName)
	flags.IntVar(&t.runs, "runs", 10, "confirm or compare each way in `N` runs")
	flags.StringVar(&t.against, "against", "", "also compare with this fixed `protocol`, such as sender-get")
	flags.BoolVar(&t.cost, "cost", false, "also measure what recording costs")
	newJob := jobFlags(cmd)
	// Tune decides the first three itself. With --root, other hosts would not run as often.
	refused := refuseFlags(cmd, "is for a single run, as in tryst run or tryst tune record",
		"protocol", "trace", "profile", "root", "rank", "size", "secret-file")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.NFlag() == 0 && len(args) == 0 {
			return cmd.Help()
		}
		if err := cmp.Or(refused(), t.check(cmd, args)); err != nil {
			return err
		}
		t.insists = flags.Changed("runs")
		job, err := newJob(args)
		if err != nil {
			return err
		}
		return t.run(cmd.Context(), job)
	}
	return cmd
}

// refuseFlags hides flags that cmd has got with others. The function returned says why if one was given.
func refuseFlags(cmd *cobra.Command, why string, names ...string) func() error {
	for _, name := range names {
		cmd.Flags().Lookup(name).Hidden = true
	}
	return func() error {
		if i := slices.IndexFunc(names, cmd.Flags().Changed); i >= 0 {
			return fmt.Errorf("--%s %s; see %s --help", names[i], why, cmd.CommandPath())
		}
		return nil
	}
}

func (t tuning) check(cmd *cobra.Command, args []string) error {
	if cmd.Flags().NFlag() == 0 {
		if like := cmd.SuggestionsFor(args[0]); len(like) > 0 {
			return fmt.Errorf("there is no command %q; did you mean tryst tune %s?", args[0], like[0])
		}
	}
	if t.runs < gain.MinRuns || t.runs > maxRuns {
		return fmt.Errorf("--runs must be from %d to %d, not %d", gain.MinRuns, maxRuns, t.runs)
	}
	if cmd.Flags().Changed("against") && !slices.ContainsFunc(tune.Alternatives, func(p rendezvous.Protocol) bool { return p.String() == t.against }) {
		return fmt.Errorf("--against must be one of %v, not %q", tune.Alternatives, t.against)
	}
	return nil
}

func (t tuning) run(ctx context.Context, job launch.Job) error {
	input, err := gain.ScratchFile()
	if err != nil {
		return err
	}
	defer input.Close()
	if file, ok := job.Stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		job.Stdin = nil
	} else {
		job.Stdin = io.TeeReader(job.Stdin, input)
	}
	// These would otherwise come from the user's environment, and reach every variant.
	job.Env = append(job.Env, settings.Protocol+"=", settings.Profile+"=")

	start := time.Now()
	if err := recordJob(ctx, job, t.dir); err != nil {
		return err
	}
	// A forced protocol can hang a program that relies on buffering, so trials have a limit.
	patience := 3*time.Since(start) + 5*time.Second
	analysis, err := analyzeTrace([]string{t.dir}, nil)
	if err != nil {
		return fmt.Errorf("the program must call engine.Init, and write its trace where this host can read it: %w", err)
	}
	if err := t.report(job.Stdout, analysis); err != nil {
		return err
	}
	trial, err := filepath.Abs(filepath.Join(t.dir, profileName+".trial")) // A rank may change its folder.
	if err != nil {
		return err
	}
	job.Env = append(job.Env, settings.Trace+"=")
	run, done := gain.Job{Job: job, Input: input, Patience: patience, Heading: *analysis.Profile(nil), ProfilePath: trial}.Runner(ctx)
	defer done()
	return t.experiment(job.Stdout, run, analysis)
}

// report prints the analysis of the trace, and saves its page.
func (t tuning) report(out io.Writer, analysis *tune.Analysis) error {
	var html bytes.Buffer
	page := filepath.Join(t.dir, pageName)
	fmt.Fprintln(out)
	if err := errors.Join(analysis.WriteText(out), view.WriteHTML(&html, analysis), os.WriteFile(page, html.Bytes(), 0o666)); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nThe report is also in %s.\n", page)
	return nil
}
