package shm

import (
	"testing"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

// The hub closes one link while its inbox holds a cell of that peer, which leads to another's.
func TestClosingOneLinkSparesTheRecordsOfOthers(t *testing.T) {
	s := newStar(t, 2)
	dropped, kept := s.spokes[0], s.spokes[1]
	onward, beyond := s.Connect(dropped.Node, s.Add())
	s.Settle()

	s.hub.Stopped = true
	records := transporttest.Records(1, 3, 100)
	if !kept.TrySend(records[0]) || !dropped.TrySend(records[1]) {
		t.Fatal("an empty inbox has no room")
	}
	s.Hangup(s.inner[0])
	s.Until("the spoke to notice", func() bool { return dropped.Err != nil })
	s.Hangup(dropped)
	if !onward.TrySend(records[2]) {
		t.Fatal("an empty inbox has no room")
	}
	s.Expect(beyond, records[2:])

	s.hub.Stopped = false
	s.Expect(s.inner[1], records[:1])
}

func TestABurstOfSmallMessagesFitsWithoutTheReceiver(t *testing.T) {
	const senders = laneCount + 1 // with a wide lane, a narrow one, and none
	s := newStar(t, senders)
	for spoke := range laneCount {
		s.sendInward(spoke, transporttest.Records(spoke, 4*hotCells, 100))
	}
	s.Settle()
	for _, size := range []int{100, 3000, 4000, transport.MinRecord} {
		for spoke, end := range s.spokes {
			burst := transporttest.Records(spoke, eager.Burst-1, size) // one cell may say that it leaves its lane
			for i, record := range burst {
				if !end.TrySend(record) {
					t.Fatalf("sender %d has room for only %d records of %d bytes", spoke, i, size)
				}
			}
			s.Expect(s.inner[spoke], burst)
			s.Settle()
		}
	}
}

// A peer rings on a link whose other end is closed, or not yet started, and then another sends.
func TestABellOnALinkThatIsNotUpSilencesNoOther(t *testing.T) {
	for name, connect := range map[string]func(s *star) *transporttest.End{
		"closed": func(s *star) *transporttest.End {
			inner, outer := s.Connect(s.hub, s.Add())
			outer.Node.Stopped = true // so it does not hear of the end
			if !outer.TrySend(make([]byte, 16)) {
				t.Fatal("an empty inbox has no room")
			}
			s.Hangup(inner)
			return outer
		},
		"not started": func(s *star) *transporttest.End {
			_, outer := s.Join(s.hub, s.Add())
			outer.Begin()
			return outer
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStar(t, 1)
			stray := connect(s)
			s.Settle()
			s.hub.Check()
			if !s.hub.Transport.Arm() {
				t.Fatal("an idle rank cannot sleep")
			}
			stray.Link.Flush()
			if !s.spokes[0].TrySend(make([]byte, 16)) {
				t.Fatal("an empty inbox has no room")
			}
			s.spokes[0].Link.Flush()
			if !s.hub.Check() {
				t.Error("the hub sleeps on")
			}
		})
	}
}

func TestALaneComesBackAfterItsLenderClosedTheLinkFirst(t *testing.T) {
	s := newStar(t, 1)
	s.sendInward(0, transporttest.Records(0, 2*hotCells, 24))
	s.Hangup(s.inner[0])
	if channels := s.counter("shm.channels"); channels != 2 {
		t.Fatalf("%d channels, while the borrower may still write to its lane", channels)
	}
	s.Until("the spoke to notice", func() bool { return s.spokes[0].Err != nil })
	s.Hangup(s.spokes[0])
	s.Settle()
	if channels := s.counter("shm.channels"); channels != 1 {
		t.Errorf("%d channels, after the borrower has closed the link too", channels)
	}
}
