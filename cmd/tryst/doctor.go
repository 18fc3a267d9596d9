package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/tool/doctor"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this host can run jobs, and say what to do if not",
		Long: `Check this host's RDMA devices, limits and interfaces, say which launcher is in use, and
send messages between two processes over each usable transport. Run it as jobs run: as
the same user, in the same container or allocation, and with the same settings.

The exit status is 3 if a check fails. Lacking RDMA fails only if the settings demand it.`,
		Example: "  tryst doctor\n  srun -N 8 tryst doctor --transport shm,rdma --json",
		Args:    noArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON, on one line")
	environment := settingFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		env, err := environment()
		if err != nil {
			return err
		}
		report, err := doctor.Examine(cmd.Context(), env)
		if err != nil {
			return err
		}
		write := report.WriteText
		if *asJSON {
			write = report.WriteJSON
		}
		if err := write(cmd.OutOrStdout()); err != nil || report.Verdict != doctor.Failure {
			return err
		}
		return fmt.Errorf("%s is %w: see %s", report.Host, errUnsound, strings.Join(report.Titles(doctor.Failure), ", "))
	}
	return cmd
}
