// Package launch runs the ranks of a job, on this host or on several.
//
// Run starts a second copy of this executable, the keeper, which is the parent of
// the ranks (keeper.go), serves them PMI-1 (pmi.go) and merges their output
// (output.go). Run itself only passes on signals and waits for the verdict. That
// leaves someone to clear up (ending.go) even when the process that called Run is killed.
//
// Given hosts, that keeper is the top of a tree (tree.go). Each branch (branch.go) is
// an ssh to an agent (agent.go) with a keeper of its own, for that host's ranks and
// further branches. Plans, signals and input go down the links (link.go), output and
// failures go up, and PMI goes both ways (pmitree.go). Only the top judges (verdict.go,
// cause.go, unclosed.go).
//
//	Run ─ keeper ┬ ssh ┄ agent ─ keeper ┬ ranks
//	             │                      └ ssh ┄ agent ─ keeper ─ ranks
//	             └ ssh ┄ agent ─ keeper ─ ranks
//
// It is a part of the command, not API.
package launch

import (
	"cmp"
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

const (
	// DefaultSSH never asks a question, and never mangles what it carries with a terminal.
	DefaultSSH = "ssh -T -o BatchMode=yes"
	// DefaultFanout spares a small cluster's hosts from logging in to each other.
	DefaultFanout = 32

	ownProgram = "/proc/self/exe"
)

// A Job is a program to run as several ranks.
type Job struct {
	Ranks int // with Hosts, 0 is one for each slot
	Argv  []string
	// Env is added to this process's environment. If it has settings.Root, the
	// ranks are a part of a job that meets there, numbered from its settings.Rank.
	Env []string
	// Bind pins each rank to one of the allowed CPUs from before it starts, and sets
	// GOMAXPROCS to the number that it has.
	Bind bool
	// WholeCores has Bind give each rank an equal share of the cores, if there are enough.
	WholeCores bool
	// Label starts each line of output with its rank.
	Label bool
	// Timeout, unless 0, ends the job with ErrTimeout.
	Timeout time.Duration
	// Grace is the time between asking ranks to end and killing them. If it is under a
	// second, it is also all that they get between one's failure and being asked.
	Grace time.Duration
	// KeepGoing lets the other ranks go on when one fails, which is reported on Stderr.
	KeepGoing bool

	// Hosts, if any, come from ReadHosts and run the ranks in place of this one.
	Hosts []Host
	// SSH is a shell command that takes a host and a command to run there. Empty is DefaultSSH.
	SSH string
	// Agent is this program's path on the hosts. Empty is its path here.
	Agent string
	// Fanout is the most hosts that one logs in to. 0 is DefaultFanout.
	Fanout int

	Stdin          io.Reader // for the first rank; nil is empty
	Stdout, Stderr io.Writer // get lines, whole where possible; nil discards
}

// Run returns once the ranks and all their descendants have ended. The first
// rank to fail is the error, and unless job.KeepGoing it ends the job, as ctx
// does. A rank that exits with 0 without closing its engine is an error too, but
// ends nothing. Meanwhile the signals that would end or suspend this process go to the ranks.
func Run(ctx context.Context, job Job) error {
	p, err := newPlan(job, os.Environ())
	if err != nil {
		return err
	}
	return p.run(ctx, job)
}

func (p plan) run(ctx context.Context, job Job) error {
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
	var done message
	verdictErr := gob.NewDecoder(control).Decode(&done)
	close(over)
	relay.Wait()
	waitErr := keeper.Wait()

	switch {
	case verdictErr != nil:
		return fmt.Errorf("lost the process that runs the ranks: %w", errors.Join(waitErr, verdictErr))
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return cmp.Or(done.Verdict.err(p.Size), waitErr)
}

// notify catches the signals that are forwarded.
func notify(c chan<- os.Signal) {
	signal.Notify(c, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT)
	if !signal.Ignored(unix.SIGHUP) { // as under nohup
		signal.Notify(c, unix.SIGHUP)
	}
}

func startKeeper(job Job) (*exec.Cmd, *os.File, error) {
	control, fd, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	theirs := os.NewFile(uintptr(fd), "control")
	defer theirs.Close()
	keeper := &exec.Cmd{
		Path: ownProgram, Args: []string{keeperName},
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
	_ = keeper.Encode(message{Kind: kindPlan, Plan: &p})
	for cancelled := ctx.Done(); ; {
		select {
		case s := <-signals:
			_ = keeper.Encode(message{Kind: kindSignal, Signal: s.(syscall.Signal)})
			if s == unix.SIGTSTP {
				_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
			}
		case <-cancelled:
			cancelled = nil
			_ = keeper.Encode(message{Kind: kindSignal, Signal: unix.SIGTERM})
		case <-over:
			return
		}
	}
}
