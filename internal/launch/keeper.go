package launch

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// keeperName, as a process's whole command line, makes it a keeper.
	keeperName = "tryst-keeper"

	// sweepPeriod is how often an ending job is searched for orphans.
	sweepPeriod = 50 * time.Millisecond
	// maxKills bounds the sweeps spent on processes that we may not, or cannot, kill.
	// They are counted, since a clock also runs while the keeper is suspended.
	maxKills = 100
)

// This is in init so that whatever can call Run, test binaries too, can be its keeper.
func init() {
	if len(os.Args) == 1 && os.Args[0] == keeperName {
		keep(os.NewFile(childFD, "control"))
		syscall.Exit(0) // unlike os.Exit, does not linger under the race detector
	}
}

// A keeper supervises one job. One goroutine owns all its fields.
type keeper struct {
	plan
	orders   <-chan syscall.Signal // from Run; closed if that process is gone
	children chan os.Signal
	pmi      *pmiServer
	output   *output

	running map[int]int // the index of each live rank, by process ID
	verdict verdict

	interrupted bool             // Run has passed on a signal that ends the job
	sweeps      <-chan time.Time // nil until the job is ending
	killAt      time.Time
	kills       int          // sweeps since killAt
	asked       map[int]bool // the orphans that have had their SIGTERM
}

func keep(control *os.File) {
	// A rank inherits the CPUs of the thread that starts it, and dies with that thread.
	runtime.LockOSThread()
	unix.CloseOnExec(childFD)
	// Signals count only when they come through Run. They are caught, not ignored,
	// because the ranks would inherit that.
	unheard := make(chan os.Signal, 1)
	notify(unheard)
	signal.Notify(unheard, unix.SIGPIPE)

	k := &keeper{children: make(chan os.Signal, 1), running: map[int]int{}, asked: map[int]bool{}}
	decoder := gob.NewDecoder(control)
	if decoder.Decode(&k.plan) != nil {
		return
	}
	orders := make(chan syscall.Signal)
	go func() {
		defer close(orders)
		for s := syscall.Signal(0); decoder.Decode(&s) == nil; {
			orders <- s
		}
	}()
	k.orders, k.pmi, k.output = orders, newPMIServer(k.Ranks), newOutput(os.Stdout, os.Stderr)
	signal.Notify(k.children, unix.SIGCHLD)

	if err := k.startRanks(); err != nil {
		var bad programError
		k.fail(verdict{Problem: err.Error(), BadProgram: errors.As(err, &bad)})
	}
	k.supervise()
	k.drain()
	_ = gob.NewEncoder(control).Encode(k.verdict) // Run may be gone
}

// supervise returns when the keeper has no descendant left.
func (k *keeper) supervise() {
	for k.reap() {
		if len(k.running) == 0 {
			k.end(unix.SIGTERM)
		}
		select {
		case <-k.children:
		case abort := <-k.pmi.aborts:
			k.fail(verdict{Exit: abort})
		case s, ok := <-k.orders:
			k.obey(s, ok)
		case <-k.sweeps:
			if k.kills >= maxKills {
				k.fail(verdict{Problem: "some processes of the job could not be killed"})
				return
			}
			k.sweep()
		}
	}
}

// reap collects the processes that have ended, and reports whether any remain.
func (k *keeper) reap() (remain bool) {
	var crashes, exits []*ExitError
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if pid <= 0 {
			// Of ranks found dead together, one that crashed is the likelier cause.
			for _, failure := range append(crashes, exits...) {
				k.rankFailed(failure)
			}
			return !errors.Is(err, unix.ECHILD)
		}
		delete(k.asked, pid)
		i, isRank := k.running[pid]
		if !isRank {
			continue
		}
		delete(k.running, pid)
		k.pmi.leave(i)
		if status.Signaled() {
			crashes = append(crashes, &ExitError{Rank: k.First + i, Status: 128 + int(status.Signal()), Signal: status.Signal()})
		} else if status.ExitStatus() > 0 {
			exits = append(exits, &ExitError{Rank: k.First + i, Status: status.ExitStatus()})
		}
	}
}

func (k *keeper) rankFailed(failure *ExitError) {
	if !k.KeepGoing || k.ending() {
		k.fail(verdict{Exit: failure})
		return
	}
	if k.verdict.Outlived++; k.verdict.Exit == nil {
		k.verdict.Exit = failure
	}
	k.output.report(failure.Error())
}

func (k *keeper) obey(s syscall.Signal, runAlive bool) {
	switch {
	case !runAlive:
		k.orders, k.interrupted = nil, true
		k.kill()
	case s == unix.SIGINT && k.interrupted:
		k.kill()
	case s == unix.SIGINT || s == unix.SIGTERM || s == unix.SIGHUP || s == unix.SIGQUIT:
		k.interrupted = true
		k.end(s)
	default:
		k.signalRanks(s)
	}
}

// fail ends the job. The first failure is the one reported.
func (k *keeper) fail(v verdict) {
	if k.verdict == (verdict{}) {
		k.verdict = v
	}
	k.end(unix.SIGTERM)
}

func (k *keeper) ending() bool { return k.sweeps != nil }

// end sends the ranks s and starts the grace period, unless that has been done.
func (k *keeper) end(s syscall.Signal) {
	if k.ending() {
		return
	}
	k.sweeps, k.killAt = time.Tick(sweepPeriod), time.Now().Add(k.Grace)
	k.signalRanks(s)
	k.signalRanks(unix.SIGCONT) // a stopped rank could not act on s
}

func (k *keeper) kill() {
	k.end(unix.SIGKILL)
	k.killAt = time.Now()
	k.sweep()
}

// signalRanks reaches each rank's process group, so a wrapper script hides nothing.
func (k *keeper) signalRanks(s syscall.Signal) {
	for pid := range k.running {
		_ = unix.Kill(-pid, s)
	}
}

// sweep deals with the keeper's own children. As each dies the keeper adopts its
// children, so repeated sweeps find every descendant, whatever its group or session.
func (k *keeper) sweep() {
	overdue := !time.Now().Before(k.killAt)
	if overdue {
		k.kills++
		k.signalRanks(unix.SIGKILL)
	} else if len(k.running) > 0 {
		return // ranks that are shutting down may still need their helpers
	}
	for _, pid := range ownChildren() {
		if overdue {
			_ = unix.Kill(pid, unix.SIGKILL)
		} else if !k.asked[pid] {
			k.asked[pid] = true
			_ = unix.Kill(pid, unix.SIGTERM)
		}
	}
}

// drain waits for the last output to be written. That is up to its reader, which
// gets only a moment once the user has asked for the job to end.
func (k *keeper) drain() {
	done := make(chan error, 1)
	go func() { done <- k.output.wait() }()
	var giveUp <-chan time.Time
	for {
		if k.interrupted && giveUp == nil {
			giveUp = time.After(time.Second)
		}
		select {
		case s, ok := <-k.orders:
			k.obey(s, ok)
		case <-giveUp:
			k.fail(verdict{Problem: "interrupted before all of the ranks' output was written"})
			return
		case err := <-done:
			if err != nil { // then it is why any rank died of SIGPIPE
				k.verdict = verdict{Problem: fmt.Sprintf("writing the ranks' output: %v", err)}
			}
			return
		}
	}
}
