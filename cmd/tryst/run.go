package main

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/launch"
)

func newRunCommand() *cobra.Command {
	var job launch.Job
	cmd := &cobra.Command{
		Use:   "run -n N [flags] PROGRAM [ARGS...]",
		Short: "Run N ranks of a program on this host",
		Long: `Run N ranks of a program on this host. Everything after PROGRAM is the program's.

The ranks' output is merged line by line, and rank 0 gets standard input. The
first rank to fail sets the exit status and, without --keep-going, ends the job.`,
		Example: "  tryst run -n 4 ./program --its-own-flag",
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.IntVarP(&job.Ranks, "ranks", "n", 0, "start `N` ranks (also -np)")
	flags.BoolVar(&job.Bind, "bind", false, "pin each rank to one of the allowed CPUs, in turn")
	flags.DurationVar(&job.Grace, "grace", 5*time.Second, "how long ranks get to end before they are killed")
	flags.BoolVar(&job.KeepGoing, "keep-going", false, "let the other ranks go on when one fails")
	environment := settingFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if !flags.Changed("ranks") {
			return errors.New("give the number of ranks before the program, as in: tryst run -n 4 ./program")
		}
		if job.Env, err = environment(); err != nil {
			return err
		}
		job.Argv = args
		job.Stdin, job.Stdout, job.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
		return launch.Run(cmd.Context(), job)
	}
	return cmd
}

// acceptNP turns mpirun's -np, which would parse as "-n p", into -n. Only the
// first flag that gives a number of ranks can be ours; later ones are the program's.
func acceptNP(args []string) []string {
	i := slices.IndexFunc(args, func(arg string) bool {
		return strings.HasPrefix(arg, "-n") || strings.HasPrefix(arg, "--ranks")
	})
	if i < 1 || args[0] != "run" || args[i] != "-np" {
		return args
	}
	return slices.Concat(args[:i], []string{"-n"}, args[i+1:])
}
