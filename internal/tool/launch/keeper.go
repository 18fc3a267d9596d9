package launch

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// keeperName, as a process's whole command line, makes it a keeper.
const keeperName = "tryst-keeper"

// This is in init so that whatever can call Run, test binaries too, can be its keeper and agent.
func init() {
	switch {
	case len(os.Args) == 1 && os.Args[0] == keeperName:
		keep()
	case len(os.Args) == 2 && os.Args[1] == agentName:
		if err := beAgent(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(1)
		}
	default:
		return
	}
	syscall.Exit(0) // unlike os.Exit, does not linger under the race detector
}

// A keeper supervises a job's processes on one host. One goroutine owns the fields
// that change; the others send it calls.
type keeper struct {
	plan
	login    []string // this process's environment, which ssh gets
	parent   *link
	calls    chan func()
	children chan os.Signal
	pmi      *pmiServer
	output   *output

	running   map[int]int // each live rank, by process ID
	branches  map[*branch]bool
	verdict   verdict
	exits     []failure    // at the top, the ranks that failed before the job was ending
	succeeded []int        // this host's ranks that exited with 0
	unclosed  []placedRank // those from here down that did so without Close

	unseated *program       // what the ranks will run, while they wait for their CPUs
	machines map[int]string // at the top, the hosts' CPUs until the seats are given

	interrupted bool             // a signal that ends the job has come from above
	sweeps      <-chan time.Time // nil until the job is ending
	killAt      time.Time
	kills       int          // sweeps since killAt
	asked       map[int]bool // the orphans that have had their SIGTERM
}

func keep() {
	// A rank inherits the CPUs of the thread that starts it, and dies with that thread.
	runtime.LockOSThread()
	unix.CloseOnExec(childFD)
	_ = unix.SetNonblock(childFD, true) // so that closing it ends a read
	// Signals count only when they come from above. They are caught, not ignored,
	// because the ranks would inherit that.
	unheard := make(chan os.Signal, 1)
	notify(unheard)
	signal.Notify(unheard, unix.SIGPIPE)

	parent := newLink(os.NewFile(childFD, "control"))
	var first message
	if parent.decoder.Decode(&first) != nil || first.Plan == nil {
		return
	}
	k := &keeper{
		plan: *first.Plan, login: os.Environ(), parent: parent, calls: make(chan func()), children: make(chan os.Signal, 1),
		running: map[int]int{}, branches: map[*branch]bool{}, asked: map[int]bool{},
	}
	signal.Notify(k.children, unix.SIGCHLD)
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		parent.transmit()
	}()

	if err := k.start(); err != nil {
		k.fail(k.startFailure(err))
	}
	k.supervise()
	k.findCause()
	k.findUnclosed()
	k.drain()
	parent.send(message{Kind: kindDone, Verdict: k.verdict})
	for {
		select {
		case <-k.calls: // so that the link goes on reading, and notices silence
		case <-sent:
			return
		}
	}
}

// start sets up the keeper's own parts even if it fails.
func (k *keeper) start() error {
	parts := subtrees(k.Below, k.Fanout, k.isTop())
	k.pmi = newPMIServer(k.Size)
	k.pmi.members = k.Ranks + len(parts)
	if k.isTop() {
		k.output = newOutput(os.Stdout, os.Stderr, k.Label)
		k.pmi.setMapping(k.Below)
		if k.Bind && len(k.Below) > 1 {
			k.machines = map[int]string{}
		}
		if k.Timeout > 0 {
			k.after(k.Timeout, k.timeOut)
		}
	} else {
		k.output = &output{write: k.parent.write}
		k.pmi.setParent(k.parent)
		go k.parent.watch(k.PeerTimeout)
	}
	go func() {
		_ = k.parent.receive(k.hearParent) // whatever the cause, nobody is in charge now
		k.calls <- func() { k.obey(unix.SIGKILL) }
	}()

	if err := adoptOrphans(); err != nil {
		return err
	}
	if err := checkRoom(os.DirFS("/"), k.Ranks); err != nil {
		return err
	}
	program, err := k.moveIn(k.login)
	if err != nil {
		return err
	}
	if err := k.startBranches(parts); err != nil || k.Ranks == 0 {
		return err
	}
	program.env = k.preferInterface(program.env)
	if k.Bind && !k.isTop() && k.Ranks < k.Size {
		return k.askForSeat(program)
	}
	return k.startRanks(program, seat{Total: k.Ranks})
}

func (k *keeper) startFailure(err error) failure {
	f, where := failure{BadProgram: errors.As(err, new(programError))}, ""
	switch {
	case f.BadProgram && k.isTop():
		where = k.Argv[0] + ": "
	case f.BadProgram:
		where = k.Argv[0] + " on " + k.Host.String() + ": "
	case !k.isTop():
		where = "on " + k.Host.String() + ", "
	}
	f.Problem = where + err.Error()
	return f
}

func (k *keeper) hearParent(m message) error {
	switch m.Kind {
	case kindSignal:
		k.calls <- func() { k.obey(m.Signal) }
	case kindSeats:
		k.calls <- func() { k.takeSeat(m) }
	case kindEnd:
		k.calls <- k.abort
	default:
		return k.pmi.hearParent(m)
	}
	return nil
}

// after has the keeper's goroutine call f, if it is still there.
func (k *keeper) after(d time.Duration, f func()) {
	time.AfterFunc(d, func() { k.calls <- f })
}

// supervise returns when the keeper has no descendant left.
func (k *keeper) supervise() {
	for k.reap() || len(k.branches) > 0 || k.unseated != nil && !k.ending() {
		if len(k.running) == 0 && len(k.branches) == 0 && k.unseated == nil {
			k.end(unix.SIGTERM)
		}
		select {
		case <-k.children:
		case abort := <-k.pmi.aborts:
			k.fail(failure{Exit: abort, Host: k.Host.String()})
		case call := <-k.calls:
			call()
		case <-k.sweeps:
			if k.kills >= maxKills {
				k.fail(failure{Problem: "some processes of the job could not be killed"})
				return
			}
			k.sweep()
		}
	}
}

// reap collects the processes that have ended, and reports whether any remain.
func (k *keeper) reap() (remain bool) {
	var crashes, exits []failure
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if pid <= 0 {
			// Of ranks found dead together, one that crashed is the likelier cause.
			for _, f := range append(crashes, exits...) {
				k.fail(f)
			}
			return !errors.Is(err, unix.ECHILD)
		}
		delete(k.asked, pid)
		rank, isRank := k.running[pid]
		if !isRank {
			k.reapBranch(pid, status)
			continue
		}
		delete(k.running, pid)
		k.pmi.leave(rank)
		f := failure{Exit: &ExitError{Rank: rank, Status: status.ExitStatus()}, Host: k.Host.String(), Ranks: 1, Left: k.pmi.gone(rank)}
		switch {
		case status.Signaled():
			f.Exit.Status, f.Exit.Signal, f.Sudden = 128+int(status.Signal()), status.Signal(), !k.ending()
			crashes = append(crashes, f)
		case status.ExitStatus() > 0:
			exits = append(exits, f)
		default:
			k.succeeded = append(k.succeeded, rank)
		}
	}
}

func (k *keeper) reapBranch(pid int, status unix.WaitStatus) {
	for b := range k.branches {
		if b.pid == pid {
			b.pid, b.status = 0, status
			k.settle(b)
		}
	}
}

func (k *keeper) tellBranches(m message) {
	for b := range k.branches {
		b.link.send(m)
	}
}
