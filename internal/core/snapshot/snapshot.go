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

// These are the states of a pending op.
const (
	// These wait for a call by the peer's program.
	Unmatched    inspect.Text = "unmatched"
	OutOfCredit  inspect.Text = "unmatched, out of credit"
	AtPeersLimit inspect.Text = "at the receiver's limit"
	// These wait only for an engine or the network.
	Connecting   inspect.Text = "connecting"
	Transferring inspect.Text = "transferring"
	Cancelling   inspect.Text = "cancelling"
)

// Stats is engine.Stats.
type Stats struct {
	Messages map[string]uint64
	Moved    map[string]uint64
	Devices  map[string]string
	Counters map[string]uint64
}

// New begins a snapshot.
func New(stats Stats) inspect.Snapshot {
	s := inspect.Snapshot{
		Messages: byText(stats.Messages), Moved: byText(stats.Moved), Counters: byText(stats.Counters), Devices: map[inspect.Text]inspect.Text{},
	}
	for name, device := range stats.Devices {
		s.Devices[inspect.Text(name)] = inspect.Text(device)
	}
	return s
}

func byText(counters map[string]uint64) map[inspect.Text]uint64 {
	converted := map[inspect.Text]uint64{}
	for name, n := range counters {
		converted[inspect.Text(name)] = n
	}
	return converted
}

// An Op is a pending send, receive or probe.
type Op struct {
	inspect.Request
	Waiters []*sched.Waiter
	// Partners returns the ranks of the world that could match it.
	Partners func() []int
}

// needsCall reports whether o waits for a call by the peer's program, and not only for an engine.
func (o Op) needsCall() bool {
	return o.State == Unmatched || o.State == OutOfCredit || o.State == AtPeersLimit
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
