package main

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/tool/tune"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/tool/tune/replay"
	"github.com/tryst/tryst/internal/tool/tune/view"
)

func tuneReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report [DIR]",
		Short: "Show what would make a recorded program faster",
		Long: `Show the changes that would shorten the run recorded in DIR (default ` + defaultTraceDir + `), best
first, each with its line and its predicted saving. Then come the check of the model behind
those predictions, the critical path, and where each call waited.`,
		Example: "  tryst tune report\n  tryst tune report --html report.html\n  tryst tune report --fabric 1.5us,12GB/s",
		Args:    cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	flags.String("html", "", "write a web page to this `file`, in place of the text")
	flags.String("trace-events", "", "write a timeline for Perfetto to this `file`, in place of the text")
	fabric := flags.String("fabric", "", "predict for an offloading fabric of this `latency,bandwidth`")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var network *replay.Fabric
		if flags.Changed("fabric") {
			network, err = replay.ParseFabric(*fabric)
			if err != nil {
				return fmt.Errorf("--fabric: %w", err)
			}
		}
		analysis, err := analyzeTrace(args, network)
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
func analyzeTrace(args []string, fabric *replay.Fabric) (*tune.Analysis, error) {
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
	return tune.Analyze(ranks, kernel, fabric)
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
