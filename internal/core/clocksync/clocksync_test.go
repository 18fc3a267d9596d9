package clocksync

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/internal/wire"
)

func TestEstimateStaysWithinItsBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		ahead, drift := time.Duration(random.Int64N(2e12)-1e12), float64(random.IntN(181)-90)/1e6
		theirs := func(ours time.Duration) time.Duration { return ours + ahead + time.Duration(drift*float64(ours)) }
		delay := func() time.Duration { return time.Microsecond << random.IntN(12) }
		c, now := Estimate{drifts: true}, time.Duration(1)
		for reading := range 100 {
			before, read := now, now+delay()
			now = read + delay()
			c.observe(before, theirs(read), now)
			// The bounds are widened by the drift since the last reading, not by that within this one.
			for _, then := range []time.Duration{now, now + time.Hour} {
				limit := c.Uncertainty(then) + (now-before)/trace.MaxDrift + 1
				if wrong := (c.Local(theirs(then)) - then).Abs(); wrong > limit || c.Uncertainty(now) > now-before {
					t.Fatalf("%v after a round trip of %v the clock is wrong by %v, and claims %v", then-now, now-before, wrong, c.Uncertainty(then))
				}
			}
			if reading >= jobReadings {
				now += refreshEvery
			}
		}
	}
}

// A host is a Port with a clock of its own, on a network that delivers one record in each microsecond.
type host struct {
	*Clocks
	ahead time.Duration
	net   *network
}

type network struct {
	now   time.Duration
	hosts []*host
	queue []func() error
}

func (h *host) Now() time.Duration { return h.net.now + h.ahead }

func (h *host) Post(rank int, record *wire.Control) {
	to, copied := h.net.hosts[rank], *record
	h.net.queue = append(h.net.queue, func() error {
		if copied.Kind == wire.Time {
			return to.OnTime(h.rank, &copied)
		}
		to.OnAskTime(h.rank, copied)
		return nil
	})
}

func TestJobClockComesDownTheTreeBesideAPeersClock(t *testing.T) {
	n := &network{now: time.Second}
	for rank := range 8 {
		h := &host{ahead: time.Duration(rank) * time.Minute, net: n}
		h.Clocks = New(rank, 0, false, h)
		n.hosts = append(n.hosts, h)
	}
	last := n.hosts[7]
	last.Align()
	last.Read(last.Parent(), 3, true)
	for ; len(n.queue) > 0; n.queue = n.queue[1:] {
		n.now += time.Microsecond
		if err := n.queue[0](); err != nil {
			t.Fatal(err)
		}
	}
	offset, _, uncertainty := last.JobTime(last.Now())
	if !last.Aligned() || (offset+last.ahead).Abs() > uncertainty || uncertainty > 10*time.Microsecond {
		t.Errorf("the job's clock is %v ahead, give or take %v", offset, uncertainty)
	}
	parent := last.Of(3)
	if wrong := parent.Local(n.hosts[3].Now()) - last.Now(); parent.Reading() || wrong.Abs() > parent.Uncertainty(last.Now()) {
		t.Errorf("the parent's clock is wrong by %v", wrong)
	}
}
