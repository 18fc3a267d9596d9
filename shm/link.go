package shm

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/transport"
)

type link struct {
	t         *shm
	receiver  transport.Receiver
	writer    *eager.LaneWriter // while we hold one of the peer's lanes
	granted   []byte            // one that we may enter
	peerArmed *atomic.Uint64
	broken    bool // nothing more is sent or delivered
	ending

	index       int  // of its slot here
	here, there slot // its slot in our segment, and ours in its
	peer        *neighbour
	socket      int
	outbox      *eager.Outbox
	admitted    bool // the peer has opened our slot
	full        bool
	replyDue    bool // a short record was Put, and Poll has not looked since
	hold        int

	lane      *lane // lent to the peer
	cells     int   // taken from it since hotSince
	hotSince  uint64
	displaced bool // from a wide lane, so it is lent a narrow one if there is a choice

	pid      int   // 0 if cross-memory attach does not work
	refusal  error // why it did not from the start
	writable int   // regions exposed for writing
}

func (l *link) Start(r transport.Receiver) error {
	t := l.t
	// The peer may ring once its slot is open, and that has to be heard.
	if err := t.host.Watch(l.socket, unix.EPOLLIN, l.onSocket); err != nil {
		return err
	}
	l.receiver = r
	for len(t.links) <= l.index {
		t.links = append(t.links, nil)
	}
	t.links[l.index] = l
	t.inbox.Admit(l.index, l.peer.cells())
	l.here.setState(slotOpen)
	l.offerRoom()
	if l.refusal != nil {
		t.noticeRefusal(l.refusal)
	}
	return nil
}

func (l *link) Traits() transport.Traits {
	traits := transport.Traits{
		Chunk: eager.MaxBody, Pipelined: true, Maps: true, EagerLimit: 64 << 10,
		Latency: 250 * time.Nanosecond, Setup: 2 * time.Microsecond, RelayRate: 16,
	}
	if l.pid != 0 {
		traits.MoveRate = 8
	}
	return traits
}

func (l *link) Send(head, body []byte) bool {
	if l.writer != nil {
		l.t.written, l.t.streak = l, 0
		if l.writer.Write(head, body) {
			return true
		}
		// A narrow lane holds fewer records of this length than cells are sure to.
		if length := len(head) + len(body); length <= l.writer.BurstLimit() || length > transport.MinRecord {
			return l.refuse()
		}
		if !l.leave() {
			return l.refuse()
		}
	}
	if l.granted != nil && l.enter() {
		return l.Send(head, body)
	}
	return l.sendCell(recordCell, head, body) || l.refuse()
}

// refuse notes for Arm that the link is full, and returns false.
func (l *link) refuse() bool {
	if !l.full {
		l.full, l.t.full = true, append(l.t.full, l)
	}
	return false
}

func (l *link) sendCell(kind uint32, head, body []byte) bool {
	l.admitted = l.admitted || l.there.state() == slotOpen
	return l.admitted && !l.broken && l.outbox.Write(kind, head, body)
}

// hasMoved reports whether the peer has made room since Send last looked.
func (l *link) hasMoved() bool {
	switch {
	case l.writer != nil:
		return l.writer.HasMoved()
	case l.admitted:
		return l.there.consumed.Load() != l.outbox.Seen()
	}
	return l.there.state() == slotOpen
}

func (l *link) Flush() {
	l.t.fence.Add(1) // orders the record's store before the load that follows
	if sleep := l.peerArmed.Load(); sleep != 0 {
		l.wake(sleep)
	}
}

// wake rings first, and only then spares the other senders from ringing for the same sleep.
// In the other order, a sender that was stopped or killed in between would silence them all.
// So would one whose socket the peer does not watch yet.
func (l *link) wake(sleep uint64) {
	if !l.admitted {
		return
	}
	l.ringBell()
	l.peerArmed.CompareAndSwap(sleep, 0)
}

// offerRoom wakes a peer that sleeps for want of room.
func (l *link) offerRoom() {
	if l.here.wantsRoom.Load() != 0 && l.here.wantsRoom.CompareAndSwap(1, 0) {
		l.ringBell()
	}
}

var chime = []byte{0}

func (l *link) ringBell() {
	// A full socket has been rung enough, and a broken one will tell onSocket.
	_ = unix.Send(l.socket, chime, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

// Buffered is always false, as Send writes straight into shared memory.
func (l *link) Buffered() bool { return false }

// Drained is always true, as the peer's mappings outlive this process.
func (l *link) Drained() bool { return true }
