package tune

import (
	"time"

	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

// The model plays one message through a protocol, as docs/protocols.md draws it. It is told
// when each side started, how long it then computed, and the link's costs, but never when
// anything ended.

const (
	// callCost is what a call takes that has nothing to wait for.
	callCost = 200 * time.Nanosecond
	// While the program computes, the engine's background goroutine acts after about a nap,
	// or as soon as it wakes if the link needs both sides.
	nap, wake = 3 * time.Millisecond, 50 * time.Microsecond
)

// guessedLink stands in for one that a trace lacks, such as that from a rank to itself.
var guessedLink = trace.Link{Maps: true, EagerLimit: selector.SmallLimit, MoveRate: 16, CopyRate: 16, RelayRate: 16}

// A party is one side of a message in the model.
type party struct {
	link        trace.Link
	start, away time.Duration
	shared      bool

	// posting is spent in the call that starts it. It is over at done, after work by its own CPU.
	posting, work, done time.Duration
}

// back is when it starts to wait.
func (p *party) back() time.Duration { return p.start + p.posting + p.away }

// attends returns when it acts on something that is due at t.
func (p *party) attends(t time.Duration) time.Duration {
	delay := nap
	if !p.link.Maps && p.link.MoveRate == 0 {
		delay = wake
	}
	t = max(t, p.start)
	return max(t, min(p.back(), t+delay))
}

// hears returns when it answers a record sent at t. The starting call takes those that are there.
func (p *party) hears(t time.Duration) time.Duration {
	if t += p.link.Latency; t <= p.start {
		return p.start
	}
	return p.attends(t)
}

// alone returns how long it takes to move size bytes without the other side, if it can.
func (p *party) alone(size int, otherShared bool) (time.Duration, bool) {
	if otherShared && p.link.Maps {
		return at(p.link.CopyRate, size), true
	}
	return p.link.Setup + at(p.link.MoveRate, size), p.link.MoveRate > 0
}

func at(rate float64, size int) time.Duration {
	if rate <= 0 {
		return 0
	}
	return time.Duration(float64(size) / rate)
}

// A transfer is a message in the model.
type transfer struct {
	sender, receiver party
	size             int
	sync             bool // the send does not end before it is matched
}

// under returns how both sides fare with a protocol, or with what runs in its place.
func (t transfer) under(protocol wire.Protocol) (sender, receiver party) {
	s, r := &t.sender, &t.receiver
	offered := r.start+r.link.Latency <= s.start
	switch {
	case protocol == wire.Eager:
		t.eager()
	case protocol == wire.Hybrid && !t.sync:
		t.hybrid()
	case protocol == wire.SenderGet, protocol == wire.Hybrid:
		t.move(r, s, r.hears(s.start), t.size)
	case protocol == wire.Cooperative && offered:
		t.cooperate(s.start)
	case protocol == wire.Cooperative:
		t.cooperate(s.hears(r.hears(s.start)))
	case protocol == wire.ReceiverPut && offered:
		t.move(s, r, s.start, t.size)
	default:
		t.move(s, r, s.hears(r.hears(s.start)), t.size)
	}
	return *s, *r
}

func (t *transfer) eager() {
	s, r := &t.sender, &t.receiver
	s.posting, r.work = at(s.link.CopyRate, t.size), at(r.link.CopyRate, t.size)
	arrives := s.start + s.posting + s.link.Latency
	switch {
	case s.link.Offloaded:
		arrives += at(s.link.MoveRate, t.size)
	case !s.link.Maps:
		// The sender's system call is about half of the way.
		s.posting = s.link.Latency/2 + at(s.link.RelayRate, t.size)
		arrives = s.start + s.posting + s.link.Latency/2
	}
	r.done = r.attends(arrives) + r.work
	if t.sync {
		s.done = r.hears(s.start+s.posting) + r.link.Latency
	}
}

func (t *transfer) hybrid() {
	s, r := &t.sender, &t.receiver
	s.posting, s.shared = at(s.link.CopyRate, t.size), true
	free := *s
	s.away = max(s.away, nap) // it has gone on, should the receiver need it to relay
	t.move(r, s, r.hears(s.start+s.posting), t.size)
	*s = free
}

// move has one side move size bytes, from the moment at which it knows where the other's buffer is.
func (t *transfer) move(mover, other *party, from time.Duration, size int) {
	took, alone := mover.alone(size, other.shared)
	switch {
	case !alone && mover == &t.receiver:
		t.relay(other.hears(from))
		return
	case !alone:
		t.relay(from)
		return
	case mover.link.Offloaded:
		mover.done = max(mover.done, from+2*mover.link.Latency+took)
	default:
		mover.work, mover.done = took, max(mover.done, mover.attends(from)+took)
	}
	other.done = max(other.done, mover.done+mover.link.Latency)
}

// relay passes the bytes through the channel.
func (t *transfer) relay(from time.Duration) {
	s, r := &t.sender, &t.receiver
	s.work = at(s.link.RelayRate, t.size)
	if s.link.Maps {
		// A lane is short, so the two copy at the same time.
		r.work = s.work
		from = max(s.attends(from), r.attends(from))
	} else {
		// A socket takes the bytes whether or not the receiver is there.
		r.work = min(at(r.link.CopyRate, t.size), s.work)
	}
	s.done = from + s.work
	r.done = max(s.done+s.link.Latency, r.attends(from)+r.work)
}

// cooperate splits the message so that both halves take equally long.
func (t *transfer) cooperate(from time.Duration) {
	s, r := &t.sender, &t.receiver
	write, writes := s.alone(t.size, r.shared)
	read, reads := r.alone(t.size, s.shared)
	if !writes || !reads {
		t.relay(from)
		return
	}
	split := int(float64(t.size) * float64(read+1) / float64(read+write+2))
	t.move(s, r, from, split)
	t.move(r, s, r.hears(from), t.size-split)
}
