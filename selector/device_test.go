package selector

import (
	"testing"
	"time"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/rendezvous"
)

type fixedClock struct {
	now       time.Duration
	computing bool
}

func (c fixedClock) Now() time.Duration { return c.now }
func (c fixedClock) Unasked() bool      { return c.computing }

func deviceCosts() Costs {
	return NewCosts(transport.Traits{
		Chunk: 8 << 10, EagerLimit: 32 << 10, Offloaded: true, Latency: time.Microsecond, Setup: 30 * time.Microsecond, MoveRate: 10, RelayRate: 5,
	})
}

// moveOften has the device take 1 MiB, with that long for posting and for the wire.
func moveOften(c *Costs, posting, wire time.Duration, computing bool) {
	m := &transport.Move{Local: make([]byte, 1<<20)}
	for range 1000 {
		if c.TimesMove() {
			c.Posted(m, time.Second, posting)
		}
		c.Completed(m, fixedClock{time.Second + posting + wire, computing})
	}
}

func TestADevicesCostsAreLearned(t *testing.T) {
	c := deviceCosts()
	near := func(got, want float64) bool { return got > 0.95*want && got < 1.05*want }
	for _, posting := range []time.Duration{100 * time.Nanosecond, 80 * time.Microsecond} {
		moveOften(&c, posting, (1<<20)/20, false)
		if link := c.Link(); !near(float64(link.Setup), float64(2*posting)) || !near(link.MoveRate, 20) {
			t.Errorf("with %v to post, the link is %+v", posting, link)
		}
	}
	if moveOften(&c, time.Microsecond, time.Second, true); !near(c.Link().MoveRate, 20) {
		t.Errorf("ends that nobody waited for changed the rate to %v", c.Link().MoveRate)
	}
}

func TestTheEagerLimitOfADeviceFollowsTheCostOfRegistering(t *testing.T) {
	c := deviceCosts()
	eager := func(size int) bool { return c.Eager(&Message{Size: size}, true) }
	if !eager(32<<10) || eager(32<<10+1) || c.WantsRTR(&Message{Size: 32 << 10}, new(History), false) {
		t.Error("while buffers need registering, the limit is not 32 KiB")
	}
	if moveOften(&c, 100*time.Nanosecond, time.Millisecond, true); eager(32<<10) || !eager(16<<10) {
		t.Error("once they do not, the limit is not lower, or is under 16 KiB")
	}
}

func TestADeviceReadsOnceReceiversHaveBeenPunctual(t *testing.T) {
	c, m := deviceCosts(), &Message{Size: 1 << 20}
	h := new(Table).History(Sending, 1, 0, m.Size)
	want := func(protocol rendezvous.Protocol, when string) {
		t.Helper()
		if got := c.Choose(m, h, nil).Protocol; got != protocol {
			t.Errorf("%s, a sender that waits takes %v", when, got)
		}
	}
	for range punctualStreak {
		want(rendezvous.SenderPut, "with a short history")
		h.ReceiverCame(OnTime, 0)
	}
	want(rendezvous.SenderGet, "after punctual receivers")
	m.Receiver = computes
	want(rendezvous.SenderPut, "if the receiver computes")
	m.Receiver = waits
	h.ReceiverCame(Late, 0)
	want(rendezvous.SenderPut, "after a late receiver")
}

func TestTheEndThatExposesNothingMovesTheBytes(t *testing.T) {
	server, client := deviceCosts(), deviceCosts()
	server.traits.MovesAll, client.traits.MovesNothing = true, true
	for _, parties := range [][2]Party{{waits, waits}, {waits, computes}, {computes, waits}, {computes, computes}} {
		m, h := &Message{Size: 1 << 20, Sender: parties[0], Receiver: parties[1]}, new(Table).History(Sending, 1, 0, 1<<20)
		if announced(&server, m) != rendezvous.SenderPut || server.Choose(m, h, rtr).Protocol != rendezvous.ReceiverPut || !client.WantsRTR(m, h, false) {
			t.Errorf("with %+v, the server does not write", parties)
		}
		if announced(&client, m) != rendezvous.SenderGet || server.WantsRTR(m, h, false) || !server.Reads(m) {
			t.Errorf("with %+v, the server does not read", parties)
		}
	}
}

func TestEveryPlanKnowsOfAnSsend(t *testing.T) {
	for _, forced := range rendezvous.Forceable() {
		for _, movesAll := range []bool{false, true} {
			c := deviceCosts()
			c.traits.MovesAll = movesAll
			if plan := c.Choose(&Message{Size: 1 << 20, Sync: true, Forced: forced}, new(History), rtr); !plan.Sync {
				t.Errorf("under %v the plan is %+v", forced, plan)
			}
		}
	}
}
