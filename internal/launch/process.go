package launch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A programError is the kernel's reason for not running the program.
type programError struct{ error }

func (k *keeper) startRanks() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("adopting the ranks' orphans: %w", err)
	}
	empty, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer empty.Close()
	defer os.Stdin.Close() // so that its writer notices when the first rank is done with it

	var allowed unix.CPUSet
	if k.Bind {
		if err := unix.SchedGetaffinity(0, &allowed); err != nil {
			return fmt.Errorf("finding the CPUs to bind to: %w", err)
		}
		defer func() { _ = unix.SchedSetaffinity(0, &allowed) }()
	}
	cpu, stdin := -1, os.Stdin
	for i := range k.Ranks {
		if k.Bind {
			cpu = nextCPU(&allowed, cpu)
			var one unix.CPUSet
			one.Set(cpu)
			if err := unix.SchedSetaffinity(0, &one); err != nil {
				return fmt.Errorf("binding rank %d to CPU %d: %w", k.First+i, cpu, err)
			}
		}
		switch err := k.startRank(i, stdin); {
		case errors.As(err, new(programError)):
			return err
		case errors.Is(err, unix.EMFILE):
			return fmt.Errorf("starting rank %d: %w; each rank takes three, so raise ulimit -n", k.First+i, err)
		case err != nil:
			return fmt.Errorf("starting rank %d: %w", k.First+i, err)
		}
		stdin = empty
	}
	return nil
}

// nextCPU returns the first of set after cpu, wrapping round.
func nextCPU(set *unix.CPUSet, cpu int) int {
	for {
		if cpu = (cpu + 1) % (len(set) * strconv.IntSize); set.IsSet(cpu) {
			return cpu
		}
	}
}

func (k *keeper) startRank(i int, stdin *os.File) error {
	files := []uintptr{stdin.Fd()}
	for _, sink := range k.output.sinks {
		ours, theirs, err := os.Pipe()
		if err != nil {
			return err
		}
		defer theirs.Close()
		k.output.merge(sink, ours)
		files = append(files, theirs.Fd())
	}
	if !k.AtRoot {
		ours, theirs, err := socketPair()
		if err != nil {
			return err
		}
		defer theirs.Close()
		go k.pmi.serve(i, ours)
		files = append(files, theirs.Fd())
	}

	pid, err := syscall.ForkExec(k.Path, k.Argv, &syscall.ProcAttr{
		Env: k.environment(i), Files: files,
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL},
	})
	switch {
	case errors.Is(err, unix.ENOENT):
		return programError{errors.New("its interpreter or dynamic loader is missing")}
	case errors.Is(err, unix.ENOEXEC), errors.Is(err, unix.EACCES):
		return programError{err}
	case err != nil:
		return err
	}
	k.running[pid] = i
	return nil
}

// ownChildren returns process IDs that cannot be reused until the caller reaps them.
func ownChildren() []int {
	entries, _ := os.ReadDir("/proc") // it is there, or the keeper could not have started
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return slices.DeleteFunc(pids, func(pid int) bool {
		// Only a child can be waited for; with these flags, to no effect.
		return unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil
	})
}
