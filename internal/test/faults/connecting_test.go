package faults

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"
)

func init() { register(leaveAndExit{}) }

// leaveAndExit closes the world after a delay, and ends the process at once.
type leaveAndExit struct{ After time.Duration }

func (o leaveAndExit) run(ctx context.Context, p *process) error {
	time.Sleep(o.After)
	if err := p.world.Close(ctx); err != nil {
		return err
	}
	syscall.Exit(0)
	return nil
}

// The delays spread the Close over the steps of connecting.
func TestRankThatClosesWhileDialledHasExited(t *testing.T) {
	for _, allowed := range some("shm,tcp", "shm", "tcp") {
		t.Run(allowed, func(t *testing.T) {
			// In a job of 16, no rank of the first list has a link to one of the second.
			j := localJob(t, 16, "TRYST_TRANSPORT="+allowed).join()
			diallers := []*rank{j.ranks[0], j.ranks[8]}
			for i, number := range []int{3, 5, 11, 13} {
				var calls []*call
				j.ranks[number].start(leaveAndExit{time.Duration(i) * 300 * time.Microsecond})
				for _, d := range diallers {
					calls = append(calls, d.start(recv{number, small}))
				}
				for _, c := range calls {
					if report := c.wait(); report.Lost == nil || *report.Lost != (Loss{number, true}) {
						t.Errorf("%v: got %q, want an exit", c, report.Error)
					}
				}
			}
		})
	}
}

func TestRankStoppedWhileConnectingHoldsUpNoOtherPair(t *testing.T) {
	for _, transport := range some("shm", "tcp") {
		for _, step := range some("before joining", "after joining", "before greeting") {
			t.Run(fmt.Sprint(transport, "/", step), func(t *testing.T) {
				// In a job of 9, rank 3 has no link to 0 or 6, nor they to each other.
				j := localJob(t, 9, "TRYST_TRANSPORT="+transport)
				succeed(j.each(joinStepped{})...)
				stopped, below, above := j.ranks[3], j.ranks[0], j.ranks[6]
				below.reaches(above, "")
				stopped.do(arm{step, syscall.SIGSTOP})
				held := []*call{below.start(swap{stopped.number, small})}
				eventually(t, "the rank has stopped", stopped.stopped)
				held = append(held, above.start(swap{stopped.number, small}))
				exchange(below, above, large)

				held = append(held, stopped.start(swap{below.number, small}), stopped.start(swap{above.number, small}))
				resume(stopped)
				succeed(held...)
			})
		}
	}
}
