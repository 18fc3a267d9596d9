package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
)

// noArgs is cobra.NoArgs, which would call a stray argument an unknown command.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments, but got %q; see %s --help", cmd.Name(), args[0], cmd.CommandPath())
	}
	return nil
}

// asksForHelp is for the commands whose flags cobra does not parse.
func asksForHelp(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return arg == "-h" || arg == "-help" || arg == "--help" })
}
