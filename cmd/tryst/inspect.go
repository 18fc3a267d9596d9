package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/tool/look"
)

// inspectPatience is how long a rank gets to answer.
const inspectPatience = 5 * time.Second

func newInspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect [flags] [PID...]",
		Short: "Show what your running ranks are waiting for",
		Long: `Show what your running ranks on this host are waiting for: their pending sends and
receives, the messages that nobody has asked for, their links and counters, and any
cycle of ranks that wait for each other. The ranks need no preparation, and go on running.
A process that has called Listen or Dial shows its connections.

A PID picks the job of that rank, or the jobs below that launcher.`,
		Example: "  tryst inspect\n  tryst inspect --json 4242",
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var pids []int
		for _, arg := range args {
			pid, err := strconv.Atoi(arg)
			if err != nil || pid < 1 {
				return fmt.Errorf("%q is not a process ID; give that of a rank or its launcher, or none for all your jobs", arg)
			}
			pids = append(pids, pid)
		}
		report, err := look.Look(cmd.Context(), pids, inspectPatience)
		switch {
		case err != nil:
			return err
		case len(pids) > 0 && len(report.Jobs) == 0:
			return look.NoRankBelow(pids)
		case *asJSON:
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(report)
		}
		return report.WriteText(cmd.OutOrStdout())
	}
	return cmd
}
