package selector

import (
	"testing"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/rendezvous"
)

func TestAdviceIsOverriddenOnlyWhileItKeepsProvingWrong(t *testing.T) {
	// Each letter is a message: as the entry says (.), back at once (a), or with the receiver first (r).
	for seen, want := range map[string]string{
		"a.a.r.a.r.a.":   "ffffffffffff",
		"aaaaa......":    "ffffoooooff",
		"rrrrrrrrrrrrrr": "ffffooooooooff",
	} {
		entry := profile.Entry{Protocol: rendezvous.SenderGet, SenderAway: time.Millisecond, ReceiverLate: time.Millisecond}
		s, got := Script{Entries: []profile.Entry{entry, entry}}, ""
		s.Entries[1].From = 12
		for _, letter := range seen {
			_, a := s.Next(1 << 20)
			switch letter {
			case 'a':
				a.SawCompute(Sending, 0)
			case 'r':
				a.SawFirst(Receiving)
			default:
				a.SawCompute(Sending, 2*time.Millisecond)
				a.SawFirst(Sending)
			}
			a.Judge()
			got += map[bool]string{true: "f", false: "o"}[a.Follows()]
		}
		if got != want {
			t.Errorf("after %s: followed or overridden as %s, want %s", seen, got, want)
		}
	}
}

func TestAdviceSeedsHistoryOnceAPhase(t *testing.T) {
	s := Script{Entries: []profile.Entry{{Protocol: rendezvous.Hybrid, SenderAway: time.Second}, {From: 2, Protocol: rendezvous.Hybrid, SenderAway: time.Minute}}}
	h := new(Table).History(Sending, 0, 0, 1<<20)
	for i, want := range []time.Duration{time.Second, 0, time.Minute, 0} {
		index, a := s.Next(1 << 20)
		if a.Seed(Sending, h); index != i || h.Compute() != want {
			t.Errorf("call %d has index %d and expects %v, want %v", i, index, h.Compute(), want)
		}
		for range 4 {
			h.Computed(0)
		}
	}
}

func TestAnAutoEntryLeavesTheSelectorAlone(t *testing.T) {
	s := Script{Entries: []profile.Entry{{Protocol: rendezvous.Hybrid}, {From: 1, Protocol: rendezvous.Auto}}}
	s.Next(1 << 20)
	if index, a := s.Next(1 << 20); index != 1 || a != (Advice{}) {
		t.Errorf("call %d gets %+v", index, a)
	}
}
