package rdma

import (
	"testing"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

// fallAsleep runs the receiver alone, until it knows how many packets its sender has numbered.
func fallAsleep(s *site, r route) {
	r.from.Node.Stopped = true
	d := &linkOf(r.to).doze
	s.Until("a doze", func() bool { return d.asleep && !d.written && !d.reading })
}

func TestASleepingReceiverIsWokenByOneSend(t *testing.T) {
	onEachDevice(t, func(t *testing.T) {
		s := newSite(t)
		r := s.route(s.rankOn("a"), s.rankOn("b"))
		earnRing(s.Cluster, r.from, r.to)
		for round := range 5 {
			fallAsleep(s, r)
			sender := r.from.Node
			bySend, byRing := sender.Counter("records_by_send"), sender.Counter("records_by_ring")
			records := transporttest.Records(round, 3, 40)
			for send := trickle(r.from, records); send(); {
				continue
			}
			wantCounters(t, sender, map[string]int{"records_by_send": bySend + 1, "records_by_ring": byRing + 2})
			s.Expect(r.to, records)
		}
	})
}

// The sender has chosen the ring, and is then held up until its receiver has dozed and sleeps.
func TestAPacketThatCrossesADozeIsFound(t *testing.T) {
	needAdapter(t)
	s := newSite(t)
	r := s.route(s.rankOn("a"), s.rankOn("b"))
	earnRing(s.Cluster, r.from, r.to)
	fallAsleep(s, r)
	pass(t, r, nil)

	receiver, records := adapterOf(r.to.Node), transporttest.Records(1, 1, 40)
	tapOf(r.from.Node).onPost = func(work []cgo.Work) {
		if tapOf(r.from.Node).onPost = nil; work[0].Op != cgo.Write {
			t.Errorf("the packet is %+v", work[0])
		}
		fallAsleep(s, r)
		// The alarm must keep ringing, and not only for the doze itself.
		for range 5 {
			s.Until("Arm", receiver.Arm)
			if receiver.alarm.delay == 0 {
				t.Error("the receiver sleeps with no alarm set")
			}
			r.to.Node.Stopped = true
			s.Until("the alarm", r.to.Node.Check)
			r.to.Node.Stopped = false
		}
	}
	r.from.Sending(records)()
	s.Expect(r.to, records)
}

func TestASlotThatIsNeverWrittenHoldsUpNoPacket(t *testing.T) {
	needAdapter(t)
	s := newSite(t)
	receiver := s.rankOn("home")
	stalled, busy := s.route(s.rankOn("a"), receiver), s.route(s.rankOn("a"), receiver)
	earnRing(s.Cluster, stalled.from, stalled.to)
	earnRing(s.Cluster, busy.from, busy.to)
	pass(t, busy, nil)
	byRing := busy.from.Node.Counter("records_by_ring")
	for i := range 5 {
		linkOf(stalled.from).borrowed.cursor.Reserve(1)
		pass(t, busy, []byte{byte(i)})
	}
	wantCounters(t, busy.from.Node, map[string]int{"records_by_ring": byRing + 5})
}

func TestASleepingRankFollowsItsTailWithOneSignal(t *testing.T) {
	c := newCluster(t)
	a, b := c.Pair()
	l := linkOf(a)
	exchange(c, a, b, 1)
	c.Until("the tail's completion", func() bool { return l.retired == l.posted && l.signals == 0 })
	requests := a.Node.Counter("work_requests")
	c.Settle()
	wantCounters(t, a.Node, map[string]int{"work_requests": requests})
}

func TestAPortThatDropsAndReturnsLosesNothing(t *testing.T) {
	fabric := needAdapter(t)
	c := newCluster(t)
	a, b := c.Pair()
	earnRing(c, a, b)
	must(t, fabric.SetPort(plainDevice.LID, false))
	records := transporttest.Records(1, 400, 40, ringRecord, chunk)
	a.Node.Task = trickle(a, records)
	c.Settle()
	arrived := len(b.Records)
	if must(t, fabric.SetPort(plainDevice.LID, true)); arrived > 0 {
		t.Errorf("%d records crossed a port that was down", arrived)
	}
	c.Expect(b, records)
}

// The engine arms before it sleeps, and a send from another goroutine does not wake it.
func TestATailThatIsSentDuringASleepIsProbed(t *testing.T) {
	c := newCluster(t)
	a, b := c.Pair()
	l := linkOf(a)
	exchange(c, a, b, 1)
	c.Until("every completion, and the last alarm", func() bool { return l.retired == l.posted && l.signals == 0 && l.adapter.alarm.delay == 0 })
	a.Node.Stopped = true
	c.Until("Arm", func() bool { return !l.adapter.Poll() && l.adapter.Arm() })
	if !l.Put(1, 2, nil) || !l.holdsRoom {
		t.Fatal("the link has no unsignalled tail")
	}
	c.Until("the probe", func() bool { a.Node.Check(); return !l.holdsRoom })
}
