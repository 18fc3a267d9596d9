package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/tool/tune"
	"github.com/tryst/tryst/internal/tool/tune/files"
)

const noEntries = "the profile has no entries: no undisturbed stretch of calls would clearly gain from another protocol"

func tuneProfileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "profile [DIR] [-o FILE]",
		Short: "Write the profile of a recorded program",
		Long: `Write the profile of the program recorded in DIR (default ` + defaultTraceDir + `): a protocol for
each call site, size class and phase in which one clearly beats those that ran. It is text
that you may edit, and TRYST_PROFILE applies it.`,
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
			fmt.Fprintln(cmd.ErrOrStderr(), "tryst:", noEntries)
		} else if analysis.Steered {
			fmt.Fprintln(cmd.ErrOrStderr(), "tryst: a setting or a profile chose the protocols of the recorded run, so this profile may be slower than auto")
		}
		if cmd.Flags().Changed("output") {
			return os.WriteFile(*file, files.FormatProfile(profile), 0o666)
		}
		_, err = cmd.OutOrStdout().Write(files.FormatProfile(profile))
		return err
	}
	return cmd
}
