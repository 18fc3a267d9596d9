package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/tune"
)

func tuneProfileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "profile [DIR] [-o FILE]",
		Short: "Write the profile of a recorded program",
		Long: `Write the profile of the program recorded in DIR (default ` + defaultTraceDir + `): a protocol for
each call site, size class and phase where the trace clearly supports one. It is text that
you may edit, and TRYST_PROFILE applies it.`,
		Example: "  tryst tune profile -o program.profile\n  TRYST_PROFILE=program.profile tryst run -n 4 ./program",
		Args:    cobra.MaximumNArgs(1),
	}
	file := cmd.Flags().StringP("output", "o", "", "write to this `file` rather than to standard output")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		analysis, err := analyzeTrace(args, tune.Options{})
		if err != nil {
			return err
		}
		profile := analysis.Profile()
		if len(profile.Entries) == 0 {
			fmt.Fprintln(cmd.ErrOrStderr(), "tryst: the profile has no entries: no call has enough long, undisturbed messages that favour one protocol")
		}
		if cmd.Flags().Changed("output") {
			return os.WriteFile(*file, profile.Format(), 0o666)
		}
		_, err = cmd.OutOrStdout().Write(profile.Format())
		return err
	}
	return cmd
}
