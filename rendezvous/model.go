package rendezvous

import (
	"cmp"
	"time"

	"github.com/tryst/tryst/internal/core/sched"
)

// This is the selector's cost model. It plays one message through a protocol, as docs/protocols.md draws it. It is told
// when each side started, how long it then computed, and the link's costs, but never when
// anything ended.

const (
	// While the program computes, the engine's background goroutine acts after about a nap,
	// or as soon as it wakes if the link needs both sides.
	nap, wake = sched.LongestNap - sched.ShortestNap, 50 * time.Microsecond
)

// A Link is what one side knows of the costs of reaching the other. Rates are in bytes per nanosecond,
// and the other fields are as in transport.Traits.
type Link struct {
	Latency, Setup                time.Duration
	MoveRate, CopyRate, RelayRate float64
	Maps, Offloaded               bool
}

// A Party is one side of a message in the model.
type Party struct {
	Link
	Start   time.Duration
	Compute time.Duration // It computes for this long before it waits.
	Shared  bool          // Its buffer is from Alloc.

	// The model fills in the rest. Posting is spent in the call that starts the message. That is
	// over at Done, after Work by the party's own CPU.
	Posting, Work, Done time.Duration
}

// Waiting returns the party's time inside calls.
func (p *Party) Waiting() time.Duration { return p.Posting + max(p.Done-p.Back(), 0) }

// Back is when it starts to wait.
func (p *Party) Back() time.Duration { return p.Start + p.Posting + p.Compute }

// attends returns when it acts on something that is due at t.
func (p *Party) attends(t time.Duration) time.Duration {
	delay := nap
	if !p.Maps && p.MoveRate == 0 {
		delay = wake
	}
	t = max(t, p.Start)
	return max(t, min(p.Back(), t+delay))
}

// hears returns when it answers a record sent at t. The starting call takes those that are there.
func (p *Party) hears(t time.Duration) time.Duration {
	t += p.Latency
	if t <= p.Start {
		return p.Start
	}
	return p.attends(t)
}

// Alone returns how long it takes to move size bytes without the other side. If it cannot, it
// returns the time of a relay, and false.
func (p *Link) Alone(size int, otherShared bool) (time.Duration, bool) {
	if otherShared && p.Maps {
		return at(p.CopyRate, size), true
	}
	if p.MoveRate == 0 {
		return p.Latency + at(p.RelayRate, size), false
	}
	return p.Setup + at(p.MoveRate, size), true
}

func at(rate float64, size int) time.Duration {
	if rate <= 0 {
		return 0
	}
	return time.Duration(float64(size) / rate)
}

// A Transfer is a message in the model.
type Transfer struct {
	Sender, Receiver Party
	Size             int
	Sync             bool // The send does not end before it is matched.
}

// Play fills in how both sides fare with a protocol, or with what runs in its place.
func (t *Transfer) Play(protocol Protocol) {
	s, r := &t.Sender, &t.Receiver
	s.Posting, s.Work, s.Done, r.Posting, r.Work, r.Done = 0, 0, 0, 0, 0, 0
	table[cmp.Or(protocol, SenderPut)].play(t)
}

// cleared returns when the sender has a CTS.
func (t *Transfer) cleared() time.Duration { return t.Sender.hears(t.Receiver.hears(t.Sender.Start)) }

// targeted returns when the sender knows the receive: at once if an RTR has had time to come.
func (t *Transfer) targeted() time.Duration {
	if t.Receiver.Start+t.Receiver.Latency <= t.Sender.Start {
		return t.Sender.Start
	}
	return t.cleared()
}

// move has one side move size bytes, from the moment at which it knows where the other's buffer is.
func (t *Transfer) move(mover, other *Party, from time.Duration, size int) {
	took, alone := mover.Alone(size, other.Shared)
	switch {
	case !alone && mover == &t.Receiver:
		t.relay(other.hears(from))
		return
	case !alone:
		t.relay(from)
		return
	case mover.Offloaded:
		mover.Done = max(mover.Done, from+2*mover.Latency+took)
	default:
		mover.Work, mover.Done = took, max(mover.Done, mover.attends(from)+took)
	}
	other.Done = max(other.Done, mover.Done+mover.Latency)
}

// relay passes the bytes through the channel.
func (t *Transfer) relay(from time.Duration) {
	s, r := &t.Sender, &t.Receiver
	s.Work = at(s.RelayRate, t.Size)
	if s.Maps {
		// A lane is short, so the two copy at the same time.
		r.Work = s.Work
		from = max(s.attends(from), r.attends(from))
	} else {
		// A socket takes the bytes whether or not the receiver is there.
		r.Work = min(at(r.CopyRate, t.Size), s.Work)
	}
	s.Done = from + s.Work
	r.Done = max(s.Done+s.Latency, r.attends(from)+r.Work)
}
