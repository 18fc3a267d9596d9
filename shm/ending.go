package shm

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/sys/arena"
)

// A link ends in two stages. A rank that closes it says so in the slot, and rings. The socket
// stays open and watched until one of the two ranks closes its transport or dies, because
// two things outlast the link:
//
//   - A peer that has not heard yet may ring, and then clears the word that makes other
//     senders ring. So its bell must still wake this rank.
//   - A rank that has closed the link still walks its inbox, which leads through the peer's
//     cells to those of other senders. Only the socket's end says that it never will again.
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
		if !l.ended && l.there.state.Load() == slotClosed {
			l.end()
		}
	case errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR):
	default:
		l.gone = true
		l.t.host.Unwatch(l.socket)
		l.end()
		l.outbox.Abandon()
		if l.closed {
			_ = unix.Close(l.socket)
		}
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
	l.here.state.Store(slotFenced)
	return l.ended || l.writable == 0 || l.here.writing.Load() == 0
}

func (l *link) peerHasFenced() bool { return l.there.state.Load() >= slotFenced }

// hasDied reports whether the peer's process has ended without fencing the link. Its shared
// memory then stays as it was for as long as we map it.
func (l *link) hasDied() bool { return l.gone && !l.peerHasFenced() }

func (l *link) Close() {
	l.closed = true
	for _, memory := range l.mapped {
		_ = arena.Unmap(memory)
	}
	_ = unix.Close(l.arenaFile)
	switch {
	case l.receiver == nil:
		_ = arena.Unmap(l.peer.memory)
		_ = unix.Close(l.socket)
	case l.gone:
		_ = unix.Close(l.socket)
	default:
		// The peer may still write to its lane, which cannot go to another until it has ended.
		if l.lane != nil {
			l.t.stopReading(l.lane)
		}
		l.here.state.Store(slotClosed)
		l.ringBell()
	}
}

// release frees what a started link keeps after Close. The inbox is never read again.
func (l *link) release() error {
	err := arena.Unmap(l.peer.memory)
	if l.gone {
		return err
	}
	l.t.host.Unwatch(l.socket)
	return errors.Join(err, unix.Close(l.socket))
}
