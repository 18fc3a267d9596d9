package launch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/settings"
)

// A programError is the kernel's reason for not running the program.
type programError struct{ error }

func adoptOrphans() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("adopting the ranks' orphans: %w", err)
	}
	return nil
}

func (k *keeper) startRanks(p program, s seat) error {
	empty, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer empty.Close()
	stdin := os.Stdin // below the top, it is empty too
	if !k.isTop() && k.First == 0 {
		if stdin, err = receiveInput(k.parent); err != nil {
			return err
		}
	}
	defer stdin.Close() // so that its writer notices when the first rank is done with it

	var shares [][]int
	if k.Bind {
		allowed, err := allowedCPUs()
		if err != nil {
			return err
		}
		defer func() { _ = bindThread(allowed) }()
		shares = k.divide(allowed, s)
	}
	for rank := k.First; rank < k.First+k.Ranks; rank++ {
		if k.Bind {
			cpus := shares[rank-k.First]
			if err := bindThread(cpus); err != nil {
				return fmt.Errorf("binding rank %d to CPUs %v: %w", rank, cpus, err)
			}
			p.env = overlay(p.env, []string{"GOMAXPROCS=" + strconv.Itoa(len(cpus))})
		}
		switch err := k.startRank(p, rank, stdin); {
		case errors.As(err, new(programError)):
			return err
		case errors.Is(err, unix.EMFILE):
			return fmt.Errorf("starting rank %d: %w; each rank takes three, so raise ulimit -n", rank, err)
		case err != nil:
			return fmt.Errorf("starting rank %d: %w", rank, err)
		}
		stdin = empty
	}
	return nil
}

func (k *keeper) startRank(p program, rank int, stdin *os.File) error {
	files := []uintptr{stdin.Fd()}
	for _, s := range []stream{standardOutput, standardError} {
		ours, theirs, err := outputPipe()
		if err != nil {
			return err
		}
		defer unix.Close(theirs)
		k.output.merge(rank, s, ours)
		files = append(files, uintptr(theirs))
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer unix.Close(theirs)
	k.pmi.addRank(rank, ours)
	files = append(files, uintptr(theirs))
	var socket unix.Stat_t
	if err := unix.Fstat(theirs, &socket); err != nil {
		return os.NewSyscallError("fstat", err)
	}

	pid, err := syscall.ForkExec(p.path, k.Argv, &syscall.ProcAttr{
		Env: slices.Concat(p.env, k.identity(rank, socket.Ino)), Files: files,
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
	k.running[pid] = rank
	return nil
}

// socketPair returns one end for Go's poller, and a blocking one for a child.
func socketPair() (ours *os.File, theirs int, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, -1, os.NewSyscallError("socketpair", err)
	}
	return polled(fds[0]), fds[1], nil
}

// outputPipe is to a pipe what socketPair is to a socket.
func outputPipe() (ours *os.File, theirs int, err error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, -1, os.NewSyscallError("pipe", err)
	}
	return polled(fds[0]), fds[1], nil
}

func polled(fd int) *os.File {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK) // cannot fail on a new descriptor
	return os.NewFile(uintptr(fd), "a child's connection")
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

// A program is what a host's ranks have in common.
type program struct {
	path string
	env  []string
}

// moveIn gives a keeper the job's working directory and PATH, and finds the program there.
func (p plan) moveIn(login []string) (program, error) {
	env := p.Env
	if p.Ranks == 0 {
		return program{}, nil
	}
	if !p.isTop() {
		env = overlay(without(without(login, rankVariables...), settings.Secret), p.Env)
		if err := unix.Chdir(p.Dir); err != nil {
			return program{}, fmt.Errorf("entering %s: %w; start the job in a folder that every host has", p.Dir, err)
		}
		for _, entry := range env {
			if path, ok := strings.CutPrefix(entry, "PATH="); ok {
				_ = os.Setenv("PATH", path) // it was a variable already
			}
		}
	}
	path, err := findProgram(p.Argv[0])
	return program{path, env}, err
}

func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		return path, nil
	}
	for errors.Unwrap(err) != nil { // the wrappers only repeat the name
		err = errors.Unwrap(err)
	}
	if _, statErr := os.Stat(name); statErr == nil && !strings.Contains(name, "/") {
		err = fmt.Errorf("%w; for the one in this folder, write ./%s", err, name)
	}
	return "", programError{err}
}
