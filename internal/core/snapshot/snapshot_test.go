package snapshot

import (
	"testing"

	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/inspect"
)

func TestWaitsAreBoundedByTheRanksThatTheyName(t *testing.T) {
	ops := make([]Op, inspect.MaxWaitRanks)
	for i := range ops {
		ops[i] = Op{Request: inspect.Request{Message: inspect.Message{State: Unmatched}}, Waiters: []*sched.Waiter{{Remaining: 1}}, Partners: func() []int { return []int{1} }}
	}
	if waits, omitted := Waits(ops); len(waits) != len(ops)/2 || omitted != len(ops)/2 {
		t.Errorf("%d waits, and %d left out", len(waits), omitted)
	}
}
