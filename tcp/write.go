package tcp

import (
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/transport"
)

const (
	// outLimit of short records are written at once, and are the most that wait.
	outLimit = 32 << 10

	// A write costs far more than a small send, so once burstWrites have followed
	// each other within burstGap, with no Poll between, the rest of the burst is held
	// for the next Poll. A lone message, or a few, are never held.
	burstWrites = 3
	burstGap    = 3 * time.Microsecond
)

type outbound struct {
	out    []byte // not yet taken by the socket; a part of store
	store  []byte
	listed bool // in tcp.unsent
	full   bool // the socket has refused bytes, and is watched for room
	shut   bool // it will take no more

	burst     int
	burstPoll uint64
	wroteAt   time.Time
}

func (l *link) Send(head, body []byte) bool {
	long := len(head)+len(body) > transport.MinRecord
	if len(l.out) >= outLimit || long && l.full {
		if l.write(); len(l.out) > 0 {
			return false
		}
	}
	if l.shut {
		return false
	}
	var length [lengthSize]byte
	if long {
		// The kernel copies several times faster, on some CPUs, between addresses that
		// are aligned alike than between ones a few bytes apart.
		binary.LittleEndian.PutUint32(length[:], filler)
		for range -(len(l.out) + lengthSize + len(head)) & (cacheLine - 1) / lengthSize {
			l.queue(length[:])
		}
	}
	binary.LittleEndian.PutUint32(length[:], uint32(len(head)+len(body)))
	l.queue(length[:])
	l.queue(head)
	if long {
		// The socket takes what it can from where it is. Only if it is full, and so
		// the receiver is the slower side, is the rest copied.
		body = body[l.transmit(body):]
	}
	l.queue(body)
	return true
}

func (l *link) queue(b []byte) {
	if len(b) == 0 || l.shut {
		return
	}
	if len(b) > cap(l.out)-len(l.out) {
		if need := len(l.out) + len(b); need > len(l.store) {
			l.store = make([]byte, 2*need)
		}
		l.out = l.store[:copy(l.store, l.out)]
	}
	l.out = append(l.out, b...)
	if !l.listed {
		l.listed, l.t.unsent = true, append(l.t.unsent, l)
	}
}

func (l *link) Flush() {
	if len(l.out) == 0 || l.full {
		return
	}
	if l.burstPoll != l.t.polls || l.burst <= burstWrites && time.Since(l.wroteAt) > burstGap {
		l.burst, l.burstPoll = 0, l.t.polls
	}
	if l.burst++; l.burst > burstWrites {
		l.t.host.Wake()
		return
	}
	l.write()
	l.wroteAt = time.Now()
}

// write offers the socket what is queued, and reports whether it took any.
func (l *link) write() bool {
	before := len(l.out)
	if before > 0 {
		l.transmit(nil)
	}
	return len(l.out) < before
}

// transmit writes what is queued and then body, and returns how much of body went.
func (l *link) transmit(body []byte) int {
	n, errno := send(l.socket, l.out, body)
	switch errno {
	case 0:
	case unix.EAGAIN, unix.EINTR:
		n = 0
	default:
		// Reading will find the end too, after the records that came before it.
		l.stopWriting()
		l.watchRoom(false)
		return len(body)
	}
	l.watchRoom(n < len(l.out)+len(body))
	queued := min(n, len(l.out))
	if l.out = l.out[queued:]; len(l.out) == 0 {
		l.out = l.store[:0]
	}
	return n - queued
}

func (l *link) stopWriting() { l.shut, l.out, l.store = true, nil, nil }

func (l *link) watchRoom(full bool) {
	if full == l.full {
		return
	}
	events := uint32(unix.EPOLLIN)
	if l.full = full; full {
		events |= unix.EPOLLOUT
	}
	_ = l.t.host.Watch(l.socket, events, l.ready) // changing the events of a watched socket cannot fail
}
