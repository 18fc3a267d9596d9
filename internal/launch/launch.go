// Package launch runs the ranks of a job on this host.
//
// Run starts a second copy of this executable, the keeper, which is the parent of
// the ranks (keeper.go), serves them PMI-1 (pmi.go) and merges their output
// (output.go). Run itself only passes on signals and waits for the verdict. That
// leaves someone to clear up even when the process that called Run is killed.
package launch

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Job is a program to run as several ranks.
type Job struct {
	Ranks int
	Argv  []string
	// Env is added to this process's environment. If it has settings.Root, the
	// ranks are a part of a job that meets there, numbered from its settings.Rank.
	Env []string
	// Bind pins rank i to the i-th allowed CPU, round robin, from before it starts.
	Bind bool
	// Grace is the time between asking ranks to end and killing them.
	Grace time.Duration
	// KeepGoing lets the other ranks go on when one fails, which is reported on Stderr.
	KeepGoing bool

	Stdin          io.Reader // for the first rank; nil is empty
	Stdout, Stderr io.Writer // get whole lines; nil discards
}

// ErrProgram means that the program is missing, or is not one.
var ErrProgram = errors.New("cannot run")

// An ExitError names the first rank that failed.
type ExitError struct {
	Rank   int
	Status int            // as in a shell: 128 plus Signal, if there is one
	Signal syscall.Signal // what killed the rank, or 0
}

func (e *ExitError) Error() string {
	if e.Signal != 0 {
		return fmt.Sprintf("rank %d was ended by signal %d (%v)", e.Rank, int(e.Signal), e.Signal)
	}
	return fmt.Sprintf("rank %d exited with status %d", e.Rank, e.Status)
}

// A verdict is the keeper's last word. The zero verdict is success.
type verdict struct {
	Exit       *ExitError
	Outlived   int // the failures that did not end the job
	BadProgram bool
	Problem    string
}

// Run returns once the ranks and all their descendants have ended. The first
// rank to fail is the error, and unless job.KeepGoing it ends the job, as ctx
// does. Meanwhile the signals that would end or suspend this process go to the ranks.
func Run(ctx context.Context, job Job) error {
	p, err := newPlan(job, os.Environ())
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	signals := make(chan os.Signal, 16)
	notify(signals)
	defer signal.Stop(signals)

	keeper, control, err := startKeeper(job)
	if err != nil {
		return fmt.Errorf("starting the job: %w", err)
	}
	defer control.Close()

	var relay sync.WaitGroup
	over := make(chan struct{})
	relay.Go(func() { instruct(ctx, gob.NewEncoder(control), p, signals, over) })
	var v verdict
	verdictErr := gob.NewDecoder(control).Decode(&v)
	close(over)
	relay.Wait()
	waitErr := keeper.Wait()

	switch {
	case verdictErr != nil:
		return fmt.Errorf("lost the process that runs the ranks: %w", errors.Join(waitErr, verdictErr))
	case ctx.Err() != nil:
		return ctx.Err()
	case v.Exit != nil && v.Outlived > 0:
		return fmt.Errorf("%d of %d ranks failed; first, %w", v.Outlived, job.Ranks, v.Exit)
	case v.Exit != nil:
		return v.Exit
	case v.BadProgram:
		return fmt.Errorf("%w %s: %s", ErrProgram, job.Argv[0], v.Problem)
	case v.Problem != "":
		return errors.New(v.Problem)
	}
	return waitErr
}

// notify catches the signals that are forwarded.
func notify(c chan<- os.Signal) {
	signal.Notify(c, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT)
	if !signal.Ignored(unix.SIGHUP) { // as under nohup
		signal.Notify(c, unix.SIGHUP)
	}
}

func startKeeper(job Job) (*exec.Cmd, *os.File, error) {
	control, theirs, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	keeper := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{keeperName},
		Stdout: job.Stdout, Stderr: job.Stderr, ExtraFiles: []*os.File{theirs},
		// In a session of its own, the job hears the terminal's signals only once,
		// from us, and can still read and write the terminal.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if file, ok := job.Stdin.(*os.File); ok {
		keeper.Stdin = file
	} else if job.Stdin != nil {
		err = feed(keeper, job.Stdin)
	}
	if err == nil {
		err = keeper.Start()
	}
	if err != nil {
		_ = control.Close()
		return nil, nil, err
	}
	return keeper, control, nil
}

// feed differs from setting cmd.Stdin in that Wait does not wait for input to end.
func feed(cmd *exec.Cmd, input io.Reader) error {
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		defer pipe.Close()
		_, _ = io.Copy(pipe, input) // the rank need not read it all
	}()
	return nil
}

// instruct sends the keeper its plan, then signals. If that fails the keeper is
// gone, which Run finds out for itself.
func instruct(ctx context.Context, keeper *gob.Encoder, p plan, signals <-chan os.Signal, over <-chan struct{}) {
	_ = keeper.Encode(p)
	for cancelled := ctx.Done(); ; {
		select {
		case s := <-signals:
			_ = keeper.Encode(s.(syscall.Signal))
			if s == unix.SIGTSTP {
				_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
			}
		case <-cancelled:
			cancelled = nil
			_ = keeper.Encode(unix.SIGTERM)
		case <-over:
			return
		}
	}
}

// socketPair returns one end for Go's poller, and a blocking one for a child.
func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	_ = unix.SetNonblock(fds[0], true) // cannot fail on a new socket
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}
