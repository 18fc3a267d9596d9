package trace

import (
	"slices"
	"testing"
	"time"

	"github.com/tryst/tryst/rendezvous"
)

// recorded returns the trace of count sends from rank 0 to rank 1, each changed by edit.
func recorded(count int, edit func(i int, m *Message)) Rank {
	r, t := NewRecorder(0), Rank{Job: "job", Size: 2}
	site := r.Site(Site{Call: "Isend", File: "a/b.go", Line: 1})
	for i := range count {
		m := Message{Site: site, Sends: true, Peer: 1, Number: uint64(i + 1), Index: i, Size: 8, Class: 3, Protocol: rendezvous.Eager}
		edit(i, &m)
		r.Add(&m)
	}
	r.Fill(&t)
	return t
}

func unchanged(int, *Message) {}

func TestPhasesFollowTheProgramAndNotItsOutliers(t *testing.T) {
	r := recorded(300, func(i int, m *Message) {
		if m.Wait = time.Duration(i%7) * time.Microsecond; i/100 == 1 {
			m.Wait += time.Millisecond
		}
		if i == 150 {
			m.Wait *= 5
		}
	})
	var firsts []int
	for _, p := range r.Streams[0].Phases {
		firsts = append(firsts, p.First)
	}
	if want := []int{0, 100, 200}; !slices.Equal(firsts, want) {
		t.Errorf("phases begin at %v, want %v", firsts, want)
	}
}

func TestTotalsAreExactInBoundedSpace(t *testing.T) {
	const count = 100_000
	var want, got Phase
	r := recorded(count, func(i int, m *Message) {
		m.Wait, m.Waited = time.Duration(i/1000%2)*time.Millisecond, time.Duration(i)
		want.Away, want.InCalls = want.Away+m.Wait, want.InCalls+m.Waited
	})
	want.Count, want.Bytes, want.Protocols[rendezvous.Eager] = count, 8*count, count
	for _, p := range r.Streams[0].Phases {
		got.absorb(&p)
	}
	if n := len(r.Streams[0].Phases); got != want || n > MaxPhases || len(r.Messages) > MaxMessages {
		t.Errorf("%d samples, and %d phases with %+v; want %+v", len(r.Messages), n, got, want)
	}
	r = recorded(MaxStreams+5, func(i int, m *Message) { m.Peer = i })
	if len(r.Streams) != MaxStreams || r.Dropped != 5 {
		t.Errorf("%d streams, and %d messages dropped", len(r.Streams), r.Dropped)
	}
}

func TestSamplesAreNestedAndMissNoPartOfAPeriod(t *testing.T) {
	const count, period = 200_000, 64
	sparse, dense := recorded(count, unchanged), recorded(count/8, unchanged)
	places := map[uint64]bool{}
	for _, m := range sparse.Messages {
		if places[m.Number%period] = true; m.Index < count/8 && !slices.Contains(dense.Messages, m) {
			t.Fatalf("only the end that has thinned more keeps message %d", m.Number)
		}
	}
	if len(places) != period {
		t.Errorf("samples come from %d places in a period of %d", len(places), period)
	}
}

func TestRareSizesAreNotCrowdedOut(t *testing.T) {
	r := recorded(100_000, func(i int, m *Message) {
		if i%1000 == 0 {
			m.Size = 1 << 20
		}
	})
	if kept := slices.DeleteFunc(r.Messages, func(m Message) bool { return m.Size == 8 }); len(kept) != 100 {
		t.Errorf("%d of 100 long messages are kept", len(kept))
	}
}

func TestTheLogKeepsEveryOperationUntilItIsFull(t *testing.T) {
	operation := func(i int) Operation {
		start := time.Duration(i^3) * time.Microsecond // They are in the order of their ends, so starts can go back.
		return Operation{
			Kind: Kind(i % int(NumKinds)), Protocol: rendezvous.Protocol(i % int(rendezvous.NumProtocols)), Shared: i%5 == 0,
			Site: i % MaxSites, Peer: i, Number: 1<<63 + uint64(i), Size: i << 10, Start: start, Posted: start + 1, Wait: start + 20, End: start + time.Hour,
		}
	}
	r, early, late := NewRecorder(0), Rank{}, Rank{}
	for i := range MaxLog / 16 {
		if i == 10 {
			r.Fill(&early)
		}
		o := operation(i)
		r.Log(&o)
	}
	r.Fill(&late)
	count := 0
	for o := range late.Log.Operations {
		if o != operation(count) {
			t.Fatalf("got %+v, want %+v", o, operation(count))
		}
		count++
	}
	if size := len(late.Log.Packed); !late.Log.Full || size > MaxLog || count < MaxLog/64 || early.Log.Full || len(slices.Collect(early.Log.Operations)) != 10 {
		t.Errorf("the log has %d operations in %d bytes, or an earlier copy has changed", count, size)
	}
}
