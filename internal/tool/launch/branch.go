package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// lastWait is how long an ssh may stay once its link has ended or the job is killed.
const lastWait = 5 * time.Second

var errCutOff = errors.New("the job ended without waiting for it")

// A branch is an agent that a keeper has started, with the hosts below it. It lasts
// until its link has ended and its process has been reaped.
type branch struct {
	shares  []share // the first is the agent's own
	link    *link
	greeted atomic.Bool

	pid    int // of ssh, or of an agent on this host; 0 once reaped
	status unix.WaitStatus
	hungUp bool
	failed int // the ranks that it has reported
}

func (k *keeper) startBranches(parts [][]share) error {
	for _, shares := range parts {
		if err := k.startBranch(shares); err != nil {
			return fmt.Errorf("starting ssh for %s: %w", shares[0].Host, err)
		}
	}
	return nil
}

func (k *keeper) startBranch(shares []share) error {
	host := shares[0].Host
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer unix.Close(theirs)
	complaints, stderr, err := outputPipe()
	if err != nil {
		return err
	}
	defer unix.Close(stderr)
	k.output.mergeComplaints(host, complaints)

	path, argv := "/bin/sh", sshCommand(k.SSH, host, k.Agent)
	if k.isTop() && host.isHere() {
		path, argv = ownProgram, []string{"tryst", agentName}
	}
	pid, err := syscall.ForkExec(path, argv, &syscall.ProcAttr{
		Env: k.login, Files: []uintptr{uintptr(theirs), uintptr(theirs), uintptr(stderr)},
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL},
	})
	if err != nil {
		return errors.Join(err, ours.Close())
	}

	b := &branch{shares: shares, link: newLink(ours), pid: pid}
	k.branches[b] = true
	b.link.send(message{Kind: kindPlan, Plan: k.below(shares)})
	k.pmi.addBranch(b.link)
	k.output.mergeBranch(b.link)
	go k.follow(b, ours)
	return nil
}

// sshCommand lets a shell split the user's command. The remote shell sees nothing
// of the job, only the agent's path.
func sshCommand(ssh string, host Host, agent string) []string {
	remote := "exec '" + strings.ReplaceAll(agent, "'", `'\''`) + "' " + agentName
	argv := []string{"sh", "-c", "exec " + ssh + ` "$@"`, "sh"}
	if host.Port != 0 {
		argv = append(argv, "-p", strconv.Itoa(host.Port))
	}
	return append(argv, host.String(), remote)
}

// follow serves a branch's link from start to end. The plan is sent only once an agent answers.
func (k *keeper) follow(b *branch, socket *os.File) {
	_ = socket.SetReadDeadline(time.Now().Add(k.LoginTimeout))
	if err := awaitGreeting(b.link.reader); err != nil {
		b.link.close(err)
	} else {
		_ = socket.SetReadDeadline(time.Time{})
		b.greeted.Store(true)
		go b.link.transmit()
		go b.link.watch(k.PeerTimeout)
		if b.shares[0].First == 0 {
			go forwardInput(b.link, k.output.say)
		}
	}
	cause := b.link.receive(func(m message) error { return k.hearBranch(b, m) })
	b.link.endStreams()

	k.calls <- func() {
		if b.hungUp = true; cause != nil && !hungUp(cause) {
			b.kill()
		}
		k.after(lastWait, b.kill)
		k.settle(b)
	}
}

func (k *keeper) hearBranch(b *branch, m message) error {
	switch m.Kind {
	case kindDone:
	case kindFailure:
		k.calls <- func() {
			b.failed += m.Failure.Ranks
			k.fail(m.Failure)
		}
	case kindMachine:
		k.calls <- func() { k.noteMachine(m) }
	case kindUnclosed:
		k.calls <- func() { k.unclosed = append(k.unclosed, m.Unclosed...) }
	default:
		return k.pmi.hearBranch(b.link, m)
	}
	return nil
}

func (b *branch) kill() {
	if b.pid != 0 {
		_ = unix.Kill(-b.pid, unix.SIGKILL)
	}
}

func hungUp(cause error) bool {
	return errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) || errors.Is(cause, unix.ECONNRESET)
}

// settle forgets a branch that is over. If that came early its ranks are lost: an
// agent whose link ends kills them.
func (k *keeper) settle(b *branch) {
	if b.pid != 0 || !b.hungUp {
		return
	}
	delete(k.branches, b)
	if b.link.cause == nil {
		return
	}
	ranks := countRanks(b.shares) - b.failed
	k.fail(failure{Problem: k.describeLoss(b), Ranks: ranks, Sudden: !errors.Is(b.link.cause, errCutOff)})
	k.pmi.leave(b.shares[0].First)
}

func (k *keeper) describeLoss(b *branch) string {
	const notFound, notExecutable, sshFailed = 127, 126, 255
	what, why := "lost "+b.shares[0].Host.String(), b.link.cause.Error()
	started := b.greeted.Load()
	switch status := b.status.ExitStatus(); {
	case errors.Is(b.link.cause, os.ErrDeadlineExceeded):
		why = fmt.Sprintf("no answer in %v", k.LoginTimeout)
	case !hungUp(b.link.cause):
	case started:
		why = "its agent or its ssh has ended"
	case status == notFound || status == notExecutable:
		why = fmt.Sprintf("a command could not be run; check --ssh, and install tryst there as %s or give its path with --agent", k.Agent)
	case status == sshFailed && k.isTop():
		why = "ssh failed; it must log in there without asking anything"
	case status == sshFailed:
		why = "ssh failed; if the hosts cannot log in to each other, raise --fanout to their number"
	default:
		why = "ssh ended before the agent answered; check --ssh and --agent"
	}
	if !started {
		what = "cannot start on " + b.shares[0].Host.String()
		if !k.isTop() {
			what += " from " + k.Host.String()
		}
	} else if len(b.shares) > 1 {
		what += fmt.Sprintf(" and the hosts reached through it (%d)", len(b.shares)-1)
	}
	return what + ": " + why
}
