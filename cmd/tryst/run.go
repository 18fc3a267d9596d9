package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/tool/launch"
)

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [-n N] [flags] PROGRAM [ARGS...]",
		Short: "Run the ranks of a program, on this host or over ssh",
		Long: `Run N ranks of a program on this host, or on the hosts given. Everything after
PROGRAM is the program's.

The ranks' output is merged line by line, and rank 0 gets standard input. The
first rank to fail sets the exit status and, without --keep-going, ends the job.
The status is 124 after --timeout, and 127 if the program cannot be run.
A rank that exits with 0 without closing its engine may have lost messages: the
others finish, and then the status is 1.

Inside Slurm, PBS, Grid Engine or LSF, the hosts are by default the allocation's.
Other hosts are reached over ssh. They need tryst, the program and the working
directory at the same paths as here, and their ranks get this environment.

A flag that names a $TRYST_ variable sets it for the ranks.`,
		Example: `  tryst run -n 4 ./program --its-own-flag
  tryst run -n 4 --check --label --timeout 1m ./program
  tryst run --hosts node0:4,node1:4 ./program`,
	}
	newJob := jobFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		job, err := newJob(args)
		if err != nil {
			return err
		}
		err = launch.Run(cmd.Context(), job)
		if errors.Is(err, launch.ErrProgram) && len(args) > 0 && strings.HasSuffix(args[0], ".go") {
			return fmt.Errorf("%w; build it with go build, and give the executable", err)
		}
		return err
	}
	return cmd
}

// jobFlags gives cmd the flags that describe a job. The function returned checks them, and
// returns the job that runs a program with its arguments.
func jobFlags(cmd *cobra.Command) func(argv []string) (launch.Job, error) {
	var job launch.Job
	var hosts []string
	var hostfile, stdin string
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.IntVarP(&job.Ranks, "ranks", "n", 0, "start `N` ranks (also -np); with hosts or an allocation, the default is one for each slot")
	flags.BoolVar(&job.Bind, "bind", false, "pin each rank to an equal share of the allowed cores, and set GOMAXPROCS to match")
	flags.StringVar(&stdin, "stdin", "0", "the `rank` that gets standard input: 0, or none to leave it unread")
	flags.BoolVar(&job.Label, "label", false, "start each line of output with its rank")
	flags.DurationVar(&job.Timeout, "timeout", 0, "end the job after this long, such as 90s, with status 124")
	flags.DurationVar(&job.Grace, "grace", 5*time.Second, "how long ranks get to end before they are killed")
	flags.BoolVar(&job.KeepGoing, "keep-going", false, "let the other ranks go on when one fails")
	flags.StringArrayVar(&hosts, "hosts", nil, "run on this `list` of hosts, each [USER@]HOST[:SLOTS]")
	flags.StringVar(&hostfile, "hostfile", "", "run on the hosts in this `file`, each HOST, HOST:SLOTS or HOST slots=SLOTS")
	flags.StringVar(&job.SSH, "ssh", launch.DefaultSSH, "the shell `command` that logs in to a host, with its options")
	flags.StringVar(&job.Agent, "agent", "", "the `path` of tryst on the hosts, if it is not the same as here")
	flags.IntVar(&job.Fanout, "fanout", launch.DefaultFanout, "log in to `N` hosts at most, and let those log in to the rest")
	environment := settingFlags(cmd)
	cmd.SetFlagErrorFunc(explainPPN)

	return func(argv []string) (_ launch.Job, err error) {
		if job.Env, err = environment(); err != nil {
			return job, err
		}
		switch listed, filed := flags.Changed("hosts"), flags.Changed("hostfile"); {
		case listed && filed:
			return job, errors.New("give --hosts or --hostfile, not both")
		case flags.Changed("ranks") && job.Ranks < 1:
			return job, fmt.Errorf("-n must be 1 or more, not %d", job.Ranks)
		case stdin != "0" && stdin != "none":
			return job, fmt.Errorf("--stdin must be 0 or none, not %q", stdin)
		case job.Fanout < 1:
			return job, fmt.Errorf("--fanout must be 1 or more, not %d", job.Fanout)
		case flags.ArgsLenAtDash() != 0 && namesSecondProgram(argv):
			return job, errors.New(`a job has one program, so mpirun's ": -n N PROGRAM" does not work: run a script that ` +
				`chooses by $PMI_RANK, or put -- before the program if these are its arguments`)
		case listed:
			if job.Hosts, err = launch.ReadHosts(strings.NewReader(strings.Join(hosts, ","))); err != nil {
				return job, fmt.Errorf("--hosts: %w", err)
			}
		case filed:
			if job.Hosts, err = launch.ReadHostfile(hostfile); err != nil {
				return job, fmt.Errorf("--hostfile: %w", err)
			}
		default:
			if err := useAllocation(&job); err != nil {
				return job, err
			}
		}
		if job.Ranks == 0 && len(job.Hosts) == 0 {
			return job, fmt.Errorf("give the number of ranks before the program, as in: %s -n 4 ./program", cmd.CommandPath())
		}
		job.Argv, job.WholeCores = argv, true
		job.Stdin, job.Stdout, job.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
		if stdin == "none" {
			job.Stdin = nil
		}
		return job, nil
	}
}

// useAllocation gives job the hosts of the batch system, if there is one. A command that
// is one of several, as a launcher's task or with a root, has only its own host to fill.
func useAllocation(job *launch.Job) error {
	atRoot := slices.ContainsFunc(job.Env, func(entry string) bool { return strings.HasPrefix(entry, settings.Root+"=") })
	if atRoot || boot.Launched(os.Environ()) {
		return nil
	}
	const remedy = "or name the hosts, as in --hosts localhost"
	switch a, err := launch.FindAllocation(os.Getenv); {
	case err != nil:
		return fmt.Errorf("%w; correct that, %s", err, remedy)
	case a.IsHere():
		job.Ranks = cmp.Or(job.Ranks, a.Slots())
	case a.System != "" && job.Ranks > a.Slots():
		return fmt.Errorf("%d ranks do not fit in the %d slots that %s has allocated; lower -n, ask for more, %s", job.Ranks, a.Slots(), a.System, remedy)
	default:
		job.Hosts = a.Hosts
	}
	return nil
}

// mpirunFlags are mpirun's names for flags that run has too. With one dash they
// would parse as letters, -np as "-n p".
var mpirunFlags = map[string]string{
	"np": "ranks", "host": "hosts", "hosts": "hosts", "hostfile": "hostfile", "machinefile": "hostfile",
}

// namesSecondProgram recognises mpirun's "./a : -n 1 ./b". Any other colon is just an argument.
func namesSecondProgram(argv []string) bool {
	for i := 1; i < len(argv); i++ {
		flag, _, _ := strings.Cut(argv[i], "=")
		name, isFlag := strings.CutPrefix(flag, "-")
		name = strings.TrimPrefix(name, "-")
		if argv[i-1] == ":" && isFlag && (name == "n" || name == "ranks" || mpirunFlags[name] != "") {
			return true
		}
	}
	return false
}

// acceptMpirunFlags respells those that come before the program. Later ones are the program's.
func acceptMpirunFlags(args []string) []string {
	cmd, _, err := newRootCommand().Find(args)
	if err != nil || cmd.Flags().Lookup("hostfile") == nil {
		return args
	}
	first := strings.Count(cmd.CommandPath(), " ")
	args = slices.Clone(args)
	for i, arg := range args {
		flag, _, _ := strings.Cut(arg, "=")
		ours, known := mpirunFlags[strings.TrimLeft(flag, "-")]
		if !known || flag[0] != '-' || i < first {
			continue
		}
		if before := cmd.Flags(); before.Parse(args[first:i]) == nil && before.NArg() == 0 && before.ArgsLenAtDash() < 0 {
			args[i] = "--" + ours + arg[len(flag):]
		}
	}
	return args
}

// explainPPN says what takes the place of mpirun's -ppn, and leaves other errors to the root.
func explainPPN(cmd *cobra.Command, err error) error {
	if text := err.Error(); strings.HasSuffix(text, "-ppn") || strings.Contains(text, " in -ppn=") {
		err = errors.New("there is no -ppn: give each host its number of ranks, as in --hosts node1:4,node2:4")
	}
	return cmd.Root().FlagErrorFunc()(cmd, err)
}
