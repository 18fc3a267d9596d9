package main

import "github.com/spf13/cobra"

func newTuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tune",
		Short: "Find the best protocol for each call site of a program",
	}
	cmd.AddCommand(tuneRecordCommand())
	return cmd
}
