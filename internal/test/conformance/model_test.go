package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
)

// An outcome is what became of one receive.
type outcome struct {
	pattern
	matched bool
	got     message
	// withdrawn says that the receive was cancelled while messages could still come.
	withdrawn bool
}

// judge is MPI's matching, naively. It takes the messages that were sent to a rank
// and not cancelled, each sender's in order, and the rank's receives in the order
// posted. Timing decides only which sender a wildcard gets, and whether a cancel
// wins: given those, each receive must have the earliest message left for it.
func judge(messages []message, receives []outcome) error {
	left := slices.Clone(messages)
	for i, r := range receives {
		if !r.matched {
			if due := slices.IndexFunc(left, r.matches); due >= 0 && !r.withdrawn {
				return fmt.Errorf("receive %d, %+v, was passed over by %+v", i, r.pattern, left[due])
			}
			continue
		}
		due := slices.IndexFunc(left, func(m message) bool { return r.matches(m) && m.source == r.got.source })
		if due < 0 {
			return fmt.Errorf("receive %d, %+v, got %+v, but no such message was left for it", i, r.pattern, r.got)
		}
		if left[due] != r.got {
			return fmt.Errorf("receive %d, %+v, got %+v, want %+v", i, r.pattern, r.got, left[due])
		}
		left = slices.Delete(left, due, due+1)
	}
	if len(left) > 0 {
		return fmt.Errorf("never received: %+v", left)
	}
	return nil
}

func TestTheModelRejectsWrongMatchings(t *testing.T) {
	first, second, other := message{1, 0, 10}, message{1, 0, 20}, message{2, 0, 30}
	got := func(m message) outcome { return outcome{pattern: pattern{engine.AnySource, 0}, matched: true, got: m} }
	for _, tc := range []struct {
		name     string
		receives []outcome
		right    bool
	}{
		{"in order", []outcome{got(first), got(other), got(second)}, true},
		{"one withdrawn", []outcome{{pattern: pattern{1, 0}, withdrawn: true}, got(other), got(first), got(second)}, true},
		{"overtaken", []outcome{got(second), got(first), got(other)}, false},
		{"passed over", []outcome{{pattern: pattern{1, 0}}, got(first), got(second), got(other)}, false},
		{"lost", []outcome{got(first), got(second)}, false},
		{"duplicated", []outcome{got(first), got(second), got(other), got(other)}, false},
		{"from another rank", []outcome{{pattern: pattern{1, 0}, matched: true, got: other}, got(first), got(second)}, false},
	} {
		if err := judge([]message{first, second, other}, tc.receives); (err == nil) != tc.right {
			t.Errorf("%s: the verdict is %v", tc.name, err)
		}
	}
}
