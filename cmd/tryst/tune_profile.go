package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/tool/tune/files"
)

func tuneProfileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "profile [DIR] [-o FILE]",
		Short: "Write a profile of a recorded program, for you to edit",
		Long: `Write a profile for the program recorded in DIR (default ` + defaultTraceDir + `). It has an entry for
each send and receive at which another protocol may pay. Only real runs can tell which one
does, so every entry says auto: edit them, or let tryst tune try them. TRYST_PROFILE applies it.`,
		Example: "  tryst tune profile -o program.profile\n  TRYST_PROFILE=program.profile tryst run -n 4 ./program",
		Args:    cobra.MaximumNArgs(1),
	}
	file := cmd.Flags().StringP("output", "o", "", "write to this `file` rather than to standard output")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		analysis, err := analyzeTrace(args, nil)
		if err != nil {
			return err
		}
		var entries []profile.Entry
		for _, c := range analysis.Candidates {
			entries = append(entries, c.Entries...)
		}
		if len(entries) == 0 {
			fmt.Fprintln(cmd.ErrOrStderr(), "tryst: the profile has no entries, since no long messages cost a worthwhile part of the run")
		}
		text := files.FormatProfile(analysis.Profile(entries))
		if cmd.Flags().Changed("output") {
			return os.WriteFile(*file, text, 0o666)
		}
		_, err = cmd.OutOrStdout().Write(text)
		return err
	}
	return cmd
}
