// Command tryst starts and measures programs that use package engine.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/launch"
)

func main() {
	serveGoVet(os.Args[1:])
	root := newRootCommand()
	root.SetArgs(acceptMpirunFlags(os.Args[1:]))
	if err := root.ExecuteContext(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "tryst:", err)
		os.Exit(exitStatus(err))
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tryst",
		Short: "MPI-style messaging for Go, over RDMA, shared memory and TCP",
		Long: `MPI-style messaging for Go, over RDMA, shared memory and TCP.

The exit status is that of the first rank to fail, or else 1 for an error, 3 for a check
that found something wrong, 124 after --timeout, and 127 if the program cannot be run.`,
		Example:       "  tryst run -n 4 ./program\n  tryst bench latency\n  tryst doctor",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(newRunCommand(), newBenchCommand(), newDoctorCommand(), newInspectCommand(), newTuneCommand(), newVetCommand())
	root.AddCommand(newCompletionCommand())
	addVersion(root)
	addCompletions(root)
	refuseUnknownHelp(root)
	return root
}

// refuseUnknownHelp makes help fail for what is not a command. Cobra's would succeed.
func refuseUnknownHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = func(_ *cobra.Command, args []string) error {
		cmd, rest, err := root.Find(args)
		if err == nil && len(rest) > 0 {
			return fmt.Errorf("unknown command %q for %q", rest[0], cmd.CommandPath())
		}
		return err
	}
}

// exitStatus follows the conventions of the shell and of timeout(1). A check that ran
// and failed has a status of its own, so that a script can tell it from one that could not run.
func exitStatus(err error) int {
	var exit *launch.ExitError
	switch {
	case errors.As(err, &exit):
		return exit.Status
	case errors.Is(err, launch.ErrProgram):
		return 127
	case errors.Is(err, launch.ErrTimeout):
		return 124
	case errors.Is(err, errUnsound):
		return 3
	}
	return 1
}
