// Package snapshot condenses a rank's pending calls and unexpected messages, however many, into
// the bounded tables of tryst inspect.
package snapshot

import (
	"cmp"
	"iter"
	"slices"

	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/inspect"
)

// An Op is a pending send, receive or probe.
type Op struct {
	inspect.Request
	// NeedsCall says that it waits for a call by the peer's program, and not only for an engine.
	NeedsCall bool
	Waiters   []*sched.Waiter
	// Partners returns the ranks of the world that could match it.
	Partners func() []int
}

// rows counts alike things, of inspect.MaxRows kinds at most.
type rows[T comparable] struct {
	kinds   []T
	counts  map[T]int
	omitted int
}

func (r *rows[T]) add(kind T) {
	if r.counts == nil {
		r.counts = map[T]int{}
	}
	if r.counts[kind] == 0 {
		if len(r.kinds) == inspect.MaxRows {
			r.omitted++
			return
		}
		r.kinds = append(r.kinds, kind)
	}
	r.counts[kind]++
}

// Requests gives the rows first to the ops that hold up a goroutine.
func Requests(ops []Op) (requests []inspect.Request, omitted int) {
	var table rows[inspect.Request]
	for _, blocked := range []bool{true, false} {
		first := len(table.kinds)
		for _, o := range ops {
			if o.Blocked == blocked {
				table.add(o.Request)
			}
		}
		slices.SortStableFunc(table.kinds[first:], func(a, b inspect.Request) int {
			return cmp.Or(a.Communicator-b.Communicator, a.Peer-b.Peer, a.Tag-b.Tag)
		})
	}
	for i, kind := range table.kinds {
		table.kinds[i].Count = table.counts[kind]
	}
	return table.kinds, table.omitted
}

// Messages gives the rows to the first messages.
func Messages(all iter.Seq[inspect.Message]) (messages []inspect.Message, omitted int) {
	var table rows[inspect.Message]
	for m := range all {
		table.add(m)
	}
	for i, kind := range table.kinds {
		table.kinds[i].Count = table.counts[kind]
	}
	return table.kinds, table.omitted
}
