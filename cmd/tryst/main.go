// Command tryst starts and measures programs that use package engine.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/tool/launch"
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
		Use:           "tryst",
		Short:         "MPI-style messaging for Go, over RDMA, shared memory and TCP",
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
	return root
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
