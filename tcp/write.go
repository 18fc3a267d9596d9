package tcp

import (
	"encoding/binary"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/transport"
)

const (
	// outLimit of short records are written at once, and are the most that wait.
	outLimit = 32 << 10

	// A link has a store of ownStore bytes, and borrows a longer one when it needs that. The transport keeps spareStores of those.
	ownStore    = 4 << 10
	spareStores = 8

	// A packet costs far more than a small write. So once burstWrites have followed each other
	// within burstGap, with no Poll between, Nagle's algorithm is left to join the rest of the
	// burst. The kernel then holds records only until the receiver has read the ones before,
	// and needs nothing more of this process. Shorter bursts fit in a new connection's window.
	burstWrites = 8
	burstGap    = 3 * time.Microsecond

	// After longSilence without a write, the peer may have sent a burst and ended: see acknowledgeFirst.
	longSilence = 200 * time.Microsecond
)

type outbound struct {
	out    []byte // not yet taken by the socket; a part of store
	store  []byte
	own    []byte
	listed bool // in tcp.unsent
	full   bool // the socket has refused bytes, and is watched for room
	shut   bool // it will take no more

	askedToAck          bool      // by Drained, since the last Send
	firstLook, lastLook time.Time // of Drained since then

	burst     int // writes so far
	burstPoll uint64
	wroteAt   time.Time
	due       bool // in tcp.due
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
	l.askedToAck = false
	if long {
		l.endBurst()
		// The kernel copies several times faster, on some CPUs, between addresses that
		// are aligned alike than between ones a few bytes apart.
		for range -(len(l.out) + lengthSize + len(head)) & (cpu.CacheLine - 1) / lengthSize {
			l.queueWord(filler)
		}
	}
	l.queueWord(uint32(len(head) + len(body)))
	l.queue(head)
	if long {
		// The socket takes what it can from where it is. Only if it is full, and so
		// the receiver is the slower side, is the rest copied.
		body = body[l.transmit(body):]
	}
	l.queue(body)
	return true
}

func (l *link) queueWord(word uint32) {
	var b [lengthSize]byte
	binary.LittleEndian.PutUint32(b[:], word)
	l.queue(b[:])
}

func (l *link) queue(b []byte) {
	if len(b) == 0 || l.shut {
		return
	}
	if len(b) > cap(l.out)-len(l.out) {
		if need := len(l.out) + len(b); need > len(l.store) {
			l.store = l.t.borrowStore(need)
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
	if l.burstPoll != l.t.polls || time.Since(l.wroteAt) > burstGap {
		l.endBurst()
	}
	l.burst++
	if l.burst >= burstWrites {
		l.queueWord(ackNow)
	}
	l.write()
	if l.burst == burstWrites {
		l.beginNagling()
		l.wroteAt = time.Now() // Its system calls are no gap in the burst.
	}
}

// beginNagling follows a write that has asked for an ACK, which is what will free the next.
func (l *link) beginNagling() {
	// Were the process to end with input unread, its kernel would drop what it holds.
	l.readAhead()
	l.setNoDelay(0)
	l.markDue()
}

// markDue has the next Poll end the link's burst, and deliver what it has read ahead.
func (l *link) markDue() {
	if !l.due {
		l.due, l.t.due = true, append(l.t.due, l)
	}
}

// endBurst sends whatever the kernel holds.
func (l *link) endBurst() {
	if l.burst >= burstWrites && !l.shut {
		l.setNoDelay(1)
	}
	l.burst, l.burstPoll = 0, l.t.polls
}

func (l *link) setNoDelay(value int) {
	_ = unix.SetsockoptInt(l.socket, unix.IPPROTO_TCP, unix.TCP_NODELAY, value) // Join has seen it work
}

// write offers the socket what is queued, and reports whether it took any.
func (l *link) write() bool {
	before := len(l.out)
	if before > 0 {
		l.transmit(nil)
	}
	return len(l.out) < before
}

// acknowledgeFirst sends a delayed ACK by itself, ahead of a write. The kernel of a peer that has ended may
// still hold completed sends, for want of that ACK. It sends them on a bare one, but drops them on one with data.
func (l *link) acknowledgeFirst() {
	if time.Since(l.wroteAt) > longSilence {
		l.readAhead() // The kernel sends none while there is input.
		l.acknowledgeNow()
	}
}

// transmit writes what is queued and then body, and returns how much of body went.
func (l *link) transmit(body []byte) int {
	l.acknowledgeFirst()
	n, errno := send(l.socket, l.out, body)
	l.wroteAt = time.Now()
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
		l.empty()
	}
	return n - queued
}

// borrowStore returns room for at least size bytes.
func (t *tcp) borrowStore(size int) []byte {
	for last := len(t.stores) - 1; last >= 0; last-- {
		store := t.stores[last]
		t.stores = slices.Delete(t.stores, last, last+1)
		if len(store) >= size {
			return store
		}
	}
	return make([]byte, 2*size)
}

// empty follows the write of the last queued byte. A borrowed store goes back, so that idle links are small.
func (l *link) empty() {
	if len(l.store) > ownStore && len(l.t.stores) < spareStores {
		l.t.stores = append(l.t.stores, l.store)
	}
	l.store, l.out = l.own, l.own[:0]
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
