package launch

import (
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// sweepPeriod is how often an ending job is searched for orphans.
	sweepPeriod = 50 * time.Millisecond
	// maxKills bounds the sweeps spent on processes that we may not, or cannot, kill.
	// They are counted, since a clock also runs while the keeper is suspended.
	maxKills = 100
)

// obey acts on a signal from the user, as every keeper below will.
func (k *keeper) obey(s syscall.Signal) {
	k.tellBranches(message{Kind: kindSignal, Signal: s})
	switch {
	case s == unix.SIGKILL, s == unix.SIGINT && k.interrupted:
		k.interrupted = true
		k.kill()
	case s == unix.SIGINT || s == unix.SIGTERM || s == unix.SIGHUP || s == unix.SIGQUIT:
		k.interrupted = true
		k.end(s)
	default:
		k.signalRanks(s)
	}
}

func (k *keeper) timeOut() {
	k.fail(failure{TimedOut: true, Problem: fmt.Sprint("after ", k.Timeout)})
	k.obey(unix.SIGTERM)
}

// abort ends a job that has failed. Unlike a signal, it leaves time for all output.
func (k *keeper) abort() {
	if !k.ending() {
		k.tellBranches(message{Kind: kindEnd})
		k.end(unix.SIGTERM)
	}
}

func (k *keeper) ending() bool { return k.sweeps != nil }

// end sends this host's ranks s and starts the grace period, unless that has been done.
func (k *keeper) end(s syscall.Signal) {
	if k.ending() {
		return
	}
	k.sweeps, k.killAt = time.Tick(sweepPeriod), time.Now().Add(k.Grace)
	k.signalRanks(s)
	k.signalRanks(unix.SIGCONT) // a stopped rank could not act on s
	for b := range k.branches {
		if !b.greeted.Load() {
			b.link.close(errCutOff)
		}
	}
}

func (k *keeper) kill() {
	k.end(unix.SIGKILL)
	k.killAt = time.Now()
	k.sweep()
	k.after(lastWait, func() {
		for b := range k.branches {
			b.link.close(errCutOff)
		}
	})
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
		k.signalRanks(unix.SIGKILL)
	}
	// Ranks that are shutting down may still need their helpers, and ssh its own.
	if len(k.branches) > 0 || len(k.running) > 0 && !overdue {
		return
	}
	if overdue {
		k.kills++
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
	k.end(unix.SIGTERM) // from here on, a failure adds nothing to the output
	done := make(chan error, 1)
	failed := k.verdict.err(k.Size) != nil
	go func() {
		err := k.output.wait()
		if failed { // the caller of Run is about to say why
			k.output.endLine()
		}
		done <- err
	}()
	var giveUp <-chan time.Time
	for {
		if k.interrupted && giveUp == nil {
			giveUp = time.After(time.Second)
		}
		select {
		case call := <-k.calls:
			call()
		case <-giveUp:
			k.fail(failure{Problem: "interrupted before all of the ranks' output was written"})
			return
		case err := <-done:
			if err != nil { // then it is why any rank died of SIGPIPE
				k.verdict = verdict{First: &failure{Problem: fmt.Sprintf("writing the ranks' output: %v", err)}}
			}
			return
		}
	}
}
