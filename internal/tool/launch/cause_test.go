package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/startup/pmi"
)

// beCauseOrVictim fails by itself on rank 0, which then waits for its input to end, and
// for want of rank 0 on the others.
func beCauseOrVictim(ctx context.Context) error {
	world, err := engine.Init(ctx)
	if err != nil {
		return err
	}
	if err = world.Barrier(ctx); err == nil && world.Rank() > 0 {
		_, err = engine.Recv(ctx, world, 0, 0, []byte{})
	}
	if err := errors.Join(err, world.Close(ctx)); err != nil {
		return err
	}
	_, _ = os.Stdin.Read([]byte{0})
	return errors.New("the cause")
}

func TestRankThatClosedFirstIsTheCauseThoughItExitsLast(t *testing.T) {
	for name, job := range map[string]Job{"here": script(2, `exec "$0" cause`), "on a tree": onTree(t, `exec "$0" cause`)} {
		t.Run(name, func(t *testing.T) {
			input, writer, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer input.Close()
			defer writer.Close()
			// KeepGoing reports a victim's exit, which is rank 0's cue, and sets no time limit.
			stderr := &reply{cue: "tryst: ", input: writer}
			job.KeepGoing, job.Stdin, job.Stderr = true, input, stderr
			wantExit(t, Run(t.Context(), job), ExitError{Rank: 0, Status: 1})
			if !strings.Contains(stderr.String(), "the cause\n") {
				t.Error(stderr)
			}
		})
	}
}

func exitAt(rank int, second int64, dead ...int) failure {
	return failure{Exit: &ExitError{Rank: rank, Status: 1}, Ranks: 1, Left: pmi.Leaving{At: time.Unix(second, 0), Dead: dead}}
}

func TestAnExitLeavesTheOthersTimeForLastWords(t *testing.T) {
	k := &keeper{plan: plan{Grace: time.Hour}, output: &output{}, calls: make(chan func())}
	k.fail(exitAt(1, 5))
	k.fail(exitAt(2, 4))
	if k.ending() {
		t.Fatal("the ranks were told to end at once")
	}
	if (<-k.calls)(); !k.ending() {
		t.Fatal("the ranks were never told to end")
	}
	k.fail(exitAt(3, 1)) // it may have been told to
	k.findCause()
	wantExit(t, k.verdict.err(4), ExitError{Rank: 2, Status: 1})
}

func TestFindCause(t *testing.T) {
	crash := failure{Exit: &ExitError{Rank: 3, Status: 139, Signal: syscall.SIGSEGV}, Ranks: 1, Sudden: true}
	for name, c := range map[string]struct {
		failures []failure
		want     int
	}{
		"the first to leave":          {[]failure{exitAt(0, 2), exitAt(1, 1), exitAt(2, 3)}, 1},
		"one that it knew to be dead": {[]failure{exitAt(0, 2), exitAt(1, 1, 2), exitAt(2, 3)}, 2},
		"unless that exited with 0":   {[]failure{exitAt(0, 2), exitAt(1, 1, 2)}, 1},
		"a crash before any exit":     {[]failure{exitAt(0, 2), crash}, 3},
	} {
		k := &keeper{plan: plan{Grace: time.Hour}, output: &output{}, calls: make(chan func(), 1)}
		for _, f := range c.failures {
			k.fail(f)
		}
		if k.findCause(); k.verdict.First.Exit.Rank != c.want {
			t.Errorf("%s: got %v, want rank %d", name, k.verdict.err(4), c.want)
		}
	}
}

func TestFinalizeSaysHowARankLeft(t *testing.T) {
	s := newPMIServer(2)
	for rank, want := range []pmi.Leaving{{At: time.Unix(1, 2)}, {At: time.Unix(3, 4), Dead: []int{0}}} {
		s.answer(rank, pmi.Parse(fmt.Sprint("cmd=finalize ", want.Fields())))
		if got := s.gone(rank); !got.At.Equal(want.At) || !slices.Equal(got.Dead, want.Dead) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
