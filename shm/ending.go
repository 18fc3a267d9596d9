package shm

import (
	"errors"
	"io"
	"slices"

	"golang.org/x/sys/unix"
)

// A link ends in two stages. A rank that closes it says so in the slot, and rings. The socket
// stays open and watched until the other has closed the link too, or has ended, because
// two things outlast the link:
//
//   - A peer that has not heard yet may ring, and then clears the word that makes other
//     senders ring. So its bell must still wake this rank.
//   - A rank that has closed the link still walks its inbox, which leads through the peer's
//     cells to those of other senders. Only the socket's end says that it never will again.
//
// So once both have closed the link, and this rank has emptied its inbox, it shuts its half of the
// socket. When the other half is shut too, the link's slot and mappings are free.
type ending struct {
	closed bool // by this rank
	ended  bool // the peer has closed the link or is gone, so it writes to nothing of ours
	gone   bool // the peer's socket has closed, so it reads none of our cells either
}

func (l *link) onSocket() {
	var chimes [64]byte
	n, err := unix.Read(l.socket, chimes[:])
	switch {
	case n > 0:
		if !l.ended && l.there.state() == slotClosed {
			l.end()
			l.settle()
		}
	case errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR):
	default:
		l.gone = true
		l.t.host.Unwatch(l.socket)
		l.end()
		l.outbox.Abandon()
		l.settle()
	}
}

// settle takes the next step of a link that this rank has closed.
func (l *link) settle() {
	switch t := l.t; {
	case !l.closed:
	case l.gone:
		t.links[l.index] = nil
		t.inbox.Admit(l.index, nil)
		t.full = slices.DeleteFunc(t.full, func(other *link) bool { return other == l })
		_ = l.free()
		t.returnSlot(l)
	case l.ended:
		_ = unix.Shutdown(l.socket, unix.SHUT_WR) // If the peer has gone, onSocket hears of it.
	}
}

// end delivers the last records of a peer that writes no more, and takes back its lane.
func (l *link) end() {
	l.t.readInbox()
	if l.lane != nil {
		l.t.drainLane(l.lane)
		l.t.retire(l.lane)
	}
	l.ended = true
	l.fail(io.EOF)
}

func (l *link) fail(err error) {
	if !l.broken {
		l.stop()
		l.receiver.Down(err)
	}
}

func (l *link) stop() { l.broken, l.writer = true, nil }

func (l *link) Fence() bool {
	l.stop()
	// The peer sets writing and then reads state, so one of us sees the other.
	l.here.setState(slotFenced)
	return l.ended || l.writable == 0 || l.here.writing.Load() == 0
}

func (l *link) peerHasFenced() bool { return l.there.state() >= slotFenced }

// hasDied reports whether the peer's process has ended without fencing the link. Its shared
// memory then stays as it was for as long as we map it.
func (l *link) hasDied() bool { return l.gone && !l.peerHasFenced() }

func (l *link) Close() {
	l.closed = true
	if l.receiver == nil {
		_ = errors.Join(l.t.part(l.peer), unix.Close(l.socket))
		l.t.returnSlot(l)
		return
	}
	if !l.gone {
		// The peer may still write to its lane, which cannot go to another until it has ended.
		if l.lane != nil {
			l.t.stopReading(l.lane)
		}
		l.here.setState(slotClosed)
		l.ringBell()
	}
	l.settle()
}

// free gives up what a started link keeps after Close. Its cells are never read again.
func (l *link) free() error {
	l.t.host.Unwatch(l.socket)
	return errors.Join(l.t.part(l.peer), unix.Close(l.socket))
}
