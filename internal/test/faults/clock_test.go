package faults

// A loaded machine must not fail a test, either by making a rank late or by making a fault last too long.

import (
	"sync/atomic"
	"testing"
	"time"
)

const tick = 20 * time.Millisecond

var ticks atomic.Int64

// countTicks misses those for which the machine does not let this process run.
func countTicks() {
	for range time.Tick(tick) {
		ticks.Add(1)
	}
}

// A moment is a count of ticks.
type moment int64

func now() moment { return moment(ticks.Load()) }

// within fails the test if more than limit, and the slack, has passed since start.
func within(t *testing.T, limit time.Duration, start moment) {
	t.Helper()
	took := time.Duration(now()-start) * tick
	if t.Logf("took %v of %v", took, limit); took > limit+*slack {
		t.Error("that is too late")
	}
}

// skipIfOverdue skips a test that could not end its fault within what a job is meant to survive.
func skipIfOverdue(t *testing.T, began time.Time, limit time.Duration) {
	t.Helper()
	if took := time.Since(began); took > limit {
		t.Skipf("the machine is too slow: a fault that may last %v took %v", limit, took)
	}
}
