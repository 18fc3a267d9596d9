package shm

import (
	"slices"
	"testing"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

func TestAHotSenderGetsALaneWhenAllAreLent(t *testing.T) {
	earn := transporttest.Records(0, hotCells, 24)
	for name, borrow := range map[string]func(s *star, spoke int){
		"idle": func(s *star, spoke int) { s.sendInward(spoke, earn) },
		"all but one stopped": func(s *star, spoke int) {
			s.sendInward(spoke, earn)
			s.Until("the lane to be entered", func() bool { return s.spokes[spoke].Link.(*link).writer != nil })
			s.spokes[spoke].Node.Stopped = spoke < laneCount-1
		},
		"never entered": func(s *star, spoke int) {
			// The grant finds the borrower with no room to answer, and it has no more to send.
			end, filler := s.spokes[spoke], transporttest.Records(1, eager.MaxCellsInFlight, 24)
			end.Node.Stopped = true
			end.Sending(earn)()
			s.Expect(s.inner[spoke], earn)
			end.Sending(filler)()
			end.Node.Stopped, s.hub.Stopped = false, true
			s.Until("the grant", func() bool { return end.Link.(*link).granted != nil })
			s.hub.Stopped = false
			s.Expect(s.inner[spoke], filler)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStar(t, laneCount+1)
			for spoke := range laneCount {
				borrow(s, spoke)
			}
			if channels := s.counter("shm.channels"); channels != 1+laneCount {
				t.Fatalf("%d channels", channels)
			}
			for range 4 * laneCount {
				s.sendInward(laneCount, earn)
			}
			before := s.counter("shm.inbox_records")
			s.sendInward(laneCount, earn)
			if n := s.counter("shm.inbox_records") - before; n > 0 {
				t.Errorf("%d of its %d records still came through the inbox", n, len(earn))
			}
		})
	}
}

func TestTheBusiestSenderGetsAWideLane(t *testing.T) {
	const heavy = laneCount - 1
	earn, bulk := transporttest.Records(0, 2*hotCells, 24), transporttest.Records(0, 64, eager.MaxRecord)
	for name, trickles := range map[string]bool{"from one that is idle": false, "from one that sends little": true} {
		t.Run(name, func(t *testing.T) {
			s := newStar(t, laneCount)
			hub := s.hub.Transport.(*shm)
			isWide := func(spoke int) bool {
				return slices.ContainsFunc(hub.lanes[:wideLanes], func(l lane) bool { return l.link == s.inner[spoke].Link })
			}
			for spoke := range laneCount {
				s.sendInward(spoke, earn)
			}
			if isWide(heavy) {
				t.Fatal("the last to come has a wide lane")
			}
			traffic := func() {
				for range 3 * reviewVolume / (len(bulk) * eager.MaxRecord) {
					s.sendInward(heavy, bulk)
					for spoke := 0; trickles && spoke < heavy; spoke++ {
						s.sendInward(spoke, earn)
					}
				}
			}
			if traffic(); !isWide(heavy) {
				t.Fatal("it still has none")
			}
			before := s.counter("shm.inbox_records")
			if traffic(); s.counter("shm.inbox_records") != before {
				t.Error("lanes go on changing hands")
			}
		})
	}
}
