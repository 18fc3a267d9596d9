package boot

// This file recognises launchers by the variables that they give their ranks.

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/startup/pmi"
	"github.com/tryst/tryst/internal/startup/pmix"
)

// An environment is a process's variables.
type environment map[string]string

func newEnvironment(environ []string) environment {
	env := environment{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = strings.TrimSpace(value)
	}
	return env
}

func (env environment) number(name string, least, most int) (int, error) {
	n, err := strconv.Atoi(env[name])
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("the launcher's %s is %q, not a number from %d to %d", name, env[name], least, most)
	}
	return n, nil
}

// A launcher tells a process its rank, and perhaps the size.
type launcher struct {
	name, rankVariable, sizeVariable string
	// sign, if any, is a variable without which the others are not this launcher's.
	sign string
	// remedy is a way to start that needs no settings, if there is one.
	remedy string
	// hasMaster says that it names rank 0's host in MASTER_ADDR.
	hasMaster bool
}

var (
	torchrun = launcher{name: "torchrun", rankVariable: "RANK", sizeVariable: "WORLD_SIZE", sign: "TORCHELASTIC_RUN_ID", hasMaster: true}
	// Kubernetes operators and other launchers of PyTorch's jobs set these, and so do users' scripts.
	likeTorchrun = launcher{name: "a launcher that sets RANK and WORLD_SIZE", rankVariable: "RANK", sizeVariable: "WORLD_SIZE", sign: "WORLD_SIZE", hasMaster: true}
	// SLURM_NTASKS would not do as a sign: a batch script has it too, and is one process.
	slurm = launcher{
		name: "Slurm", rankVariable: "SLURM_PROCID", sizeVariable: "SLURM_STEP_NUM_TASKS", sign: "SLURM_STEP_NUM_TASKS",
		remedy: "srun --mpi=pmix or srun --mpi=pmi2",
	}
	anyPMI  = launcher{name: "a PMI launcher", rankVariable: pmi.Rank, sizeVariable: pmi.Size, remedy: "one that sets " + pmi.FD}
	anyPMIx = launcher{name: "a PMIx launcher", rankVariable: pmix.Rank, remedy: "mpiexec.hydra or tryst run"}
)

// A process inherits the variables of every launcher above it, so one that can run inside another comes first.
var launchers = []launcher{
	torchrun,
	{name: "Open MPI", rankVariable: "OMPI_COMM_WORLD_RANK", sizeVariable: "OMPI_COMM_WORLD_SIZE", remedy: "mpiexec.hydra or tryst run"},
	{name: "Horovod", rankVariable: "HOROVOD_RANK", sizeVariable: "HOROVOD_SIZE", remedy: "horovodrun --mpi"},
	{name: "MVAPICH's mpirun_rsh", rankVariable: "MV2_COMM_WORLD_RANK", sizeVariable: "MV2_COMM_WORLD_SIZE", remedy: "mpiexec.hydra"},
	{name: "Cray PALS", rankVariable: "PALS_RANKID", sizeVariable: pmi.Size, remedy: "mpiexec --pmi=pmix or tryst run"},
	{name: "Cray ALPS", rankVariable: "ALPS_APP_PE", sizeVariable: pmi.Size},
	{name: "jsrun", rankVariable: "JSM_NAMESPACE_RANK", sizeVariable: "JSM_NAMESPACE_SIZE"},
	{name: "Flux", rankVariable: "FLUX_TASK_RANK", sizeVariable: "FLUX_JOB_SIZE", remedy: "flux run -o pmi=simple"},
	anyPMI,
	{name: "Hydra, with -pmi-port,", rankVariable: "PMI_ID", remedy: "mpiexec.hydra without that flag"},
	anyPMIx,
	slurm,
	likeTorchrun,
}

func (l launcher) started(env environment) bool {
	return env[l.rankVariable] != "" && (l.sign == "" || env[l.sign] != "")
}

// findLauncher returns the innermost launcher that started this process as a rank.
func findLauncher(env environment) (launcher, bool) {
	i := slices.IndexFunc(launchers, func(l launcher) bool {
		switch l {
		case slurm:
			return l.started(env) && !inSlurmShell(env)
		case anyPMI: // Slurm's variables for PMI and PMIx may be those of an outer step, so its own count.
			return l.started(env) && (env[pmi.JobID] == "" || !slurm.started(env))
		case anyPMIx:
			return l.started(env) && !hasSlurmPMIx(env)
		}
		return l.started(env)
	})
	if i < 0 {
		return launcher{}, false
	}
	// A script may copy its launcher's numbers to RANK and WORLD_SIZE. A greater size is that of a launcher within.
	outer, err := strconv.Atoi(env[launchers[i].sizeVariable])
	if inner, _ := strconv.Atoi(env[likeTorchrun.sizeVariable]); err == nil && inner > outer && likeTorchrun.started(env) {
		return likeTorchrun, true
	}
	return launchers[i], true
}

const slurmNamespace = "slurm.pmix."

func hasSlurmPMIx(env environment) bool {
	return slurm.started(env) && strings.HasPrefix(env[pmix.Namespace], slurmNamespace)
}

// offersPMIx reports whether PMIx's variables are l's own, and not left by a launcher further out.
func (l launcher) offersPMIx(env environment) bool {
	switch {
	case l.hasMaster || env[pmix.Namespace] == "" || env[pmix.Rank] != env[l.rankVariable]:
		return false
	case hasSlurmPMIx(env):
		return l == slurm && env[pmix.Namespace] == slurmNamespace+env["SLURM_JOB_ID"]+"."+env["SLURM_STEP_ID"]
	}
	return true
}

// inSlurmShell reports whether this process was typed at the shell of "srun --pty", where no
// other task runs it. That shell leads the session, and gives each command a process group of its own.
func inSlurmShell(env environment) bool {
	task, err := strconv.Atoi(env["SLURM_TASK_PID"])
	session, _ := unix.Getsid(0)
	return err == nil && env["SLURM_PTY_PORT"] != "" && session == task && unix.Getpgrp() != task
}
