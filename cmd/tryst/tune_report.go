package main

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/tool/tune"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/tool/tune/view"
)

func tuneReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report [DIR]",
		Short: "Show where a recorded program waited, and why",
		Long: `Show where the program recorded in DIR (default ` + defaultTraceDir + `) waited: by call site, which
side came first, the time lost to late senders, to late receivers and to the protocol,
and what a model predicts that each other protocol would gain; and the time in each
collective.`,
		Example: "  tryst tune report\n  tryst tune report --html report.html\n  tryst tune report --fabric 1.5us,12GB/s",
		Args:    cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	flags.String("html", "", "write a web page to this `file`, in place of the text")
	flags.String("trace-events", "", "write a timeline for Perfetto to this `file`, in place of the text")
	fabric := flags.String("fabric", "", "predict for an offloading fabric of this `latency,bandwidth`")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var options tune.Options
		if flags.Changed("fabric") {
			if options.Fabric, err = tune.ParseFabric(*fabric); err != nil {
				return fmt.Errorf("--fabric: %w", err)
			}
		}
		analysis, err := analyzeTrace(args, options)
		if err != nil {
			return err
		}
		if !flags.Changed("html") && !flags.Changed("trace-events") {
			return analysis.WriteText(cmd.OutOrStdout())
		}
		if err := saveView(cmd, "html", analysis, view.WriteHTML); err != nil {
			return err
		}
		return saveView(cmd, "trace-events", analysis, view.WriteEvents)
	}
	return cmd
}

// analyzeTrace reads the folder that args name, or else the default one.
func analyzeTrace(args []string, options tune.Options) (*tune.Analysis, error) {
	dir := defaultTraceDir
	if len(args) > 0 {
		dir = args[0]
	}
	ranks, err := files.ReadTraces(dir)
	if os.IsNotExist(err) {
		return nil, fmt.Errorf("%w; make a trace with tryst tune record, or name the folder of one", err)
	} else if err != nil {
		return nil, err
	}
	kernel, err := files.ReadKernel(dir)
	if err != nil {
		return nil, err
	}
	return tune.Analyze(ranks, kernel, options)
}

// saveView writes to the file that a flag names, if it was given.
func saveView(cmd *cobra.Command, flag string, analysis *tune.Analysis, write func(io.Writer, *tune.Analysis) error) error {
	f := cmd.Flags().Lookup(flag)
	if !f.Changed {
		return nil
	}
	var view bytes.Buffer
	if err := write(&view, analysis); err != nil {
		return err
	}
	if err := os.WriteFile(f.Value.String(), view.Bytes(), 0o666); err != nil {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	return nil
}
