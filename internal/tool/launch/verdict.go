package launch

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/tryst/tryst/internal/startup/pmi"
)

var (
	// ErrProgram means that the program is missing, or is not one.
	ErrProgram = errors.New("cannot run")
	// ErrTimeout means that the job was ended for outlasting its Timeout.
	ErrTimeout = errors.New("the job timed out")
)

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

// A failure is an error that can cross a link. It has an Exit or a Problem.
type failure struct {
	Exit                 *ExitError
	Host                 string // Exit's, in a job on several
	Problem              string
	BadProgram, TimedOut bool
	// Ranks is how many are lost, or 0 if no job could go on.
	Ranks int
	// Sudden marks a crash or a lost host that the end of the job did not bring about.
	Sudden bool
	// Left is how Exit's rank left the job, by its host's clock.
	Left pmi.Leaving
}

func (f failure) err() error {
	switch {
	case f.Exit != nil && f.Host != "":
		return fmt.Errorf("on %s, %w", f.Host, f.Exit)
	case f.Exit != nil:
		return f.Exit
	case f.BadProgram:
		return fmt.Errorf("%w %s", ErrProgram, f.Problem)
	case f.TimedOut:
		return fmt.Errorf("%w %s", ErrTimeout, f.Problem)
	}
	return errors.New(f.Problem)
}

// A verdict is the top keeper's last word. The zero verdict is success.
type verdict struct {
	First    *failure
	Outlived int // the failed ranks that did not end the job
	Unclosed []placedRank
}

// err keeps the status of a failure, and names unclosed ranks beside it, as they may be its cause.
func (v verdict) err(size int) error {
	first := v.firstErr(size)
	switch {
	case len(v.Unclosed) == 0:
		return first
	case first == nil:
		return unclosedError(v.Unclosed)
	}
	return fmt.Errorf("%w; %w", first, unclosedError(v.Unclosed))
}

func (v verdict) firstErr(size int) error {
	switch {
	case v.First == nil:
		return nil
	case v.Outlived > 0:
		return fmt.Errorf("%d of %d ranks failed; first, %w", v.Outlived, size, v.First.err())
	}
	return v.First.err()
}

// fail passes f to the top keeper, which alone decides what follows.
func (k *keeper) fail(f failure) {
	if !k.isTop() {
		k.parent.send(message{Kind: kindFailure, Failure: f})
		return
	}
	outlived := k.KeepGoing && f.Ranks > 0 && !k.ending()
	first := k.verdict.First
	// News of a crash can be overtaken by that of a rank which exited because of it.
	chosen := first == nil || f.Sudden && !k.KeepGoing && first.exited()
	if chosen {
		k.verdict.First = &f
	}
	ownExit := f.exited() && !k.ending()
	if ownExit {
		k.exits = append(k.exits, f)
	}
	if outlived || !chosen && (k.KeepGoing && !k.ending() || f.Sudden && f.Exit == nil) {
		k.output.report(f.err().Error())
	}
	switch {
	case outlived:
		k.verdict.Outlived += f.Ranks
		k.giveSeats()
	case !ownExit:
		k.abort()
	case chosen:
		k.abortSoon()
	}
}
