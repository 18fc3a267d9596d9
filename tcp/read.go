package tcp

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

const (
	// inSize holds any short record. It is small because whatever of a long record
	// is read into it has to be copied again.
	inSize = 12 << 10
	// landingStart is how much of a long record says where the rest belongs.
	landingStart = wire.MaxHead
	// maxReads bounds one turn of a link.
	maxReads = 4
	// ackDelay is how long the sender of a burst is left to gather records before an ACK frees them.
	// Answering at once would have it send each by itself, since a packet takes as long as the answer.
	ackDelay = 10 * time.Microsecond
)

var errBadRecord = errors.New("the peer sent an invalid record")

type inbound struct {
	in      []byte    // read, and not yet a whole record
	landing []byte    // where the next bytes belong, if they are those of a long record
	ahead   int       // bytes past the end of in that have been read and not looked at
	reading bool      // so in may not change, though a receiver that is called can send
	ackAt   time.Time // when to send the ACK that a burst has asked for; zero if none is due
}

// read delivers what has arrived, and reports whether there was anything.
func (l *link) read() (worked bool) {
	l.reading = true
	worked = l.readSome()
	l.reading = false
	return worked
}

// acknowledge sends the ACKs that are due, or before a sleep all of them.
func (t *tcp) acknowledge(all bool) {
	for len(t.acking) > 0 && (all || time.Until(t.acking[0].ackAt) <= 0) {
		l := t.acking[0]
		t.acking, l.ackAt = slices.Delete(t.acking, 0, 1), time.Time{}
		if !l.broken {
			l.acknowledgeNow()
		}
	}
}

func (l *link) acknowledgeNow() {
	// An even value sends an ACK that is due, and leaves later ones to be delayed.
	_ = unix.SetsockoptInt(l.socket, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 2) // Failing only delays it.
}

// readAhead takes input out of the socket, for a later read to deliver.
func (l *link) readAhead() {
	room := l.in[len(l.in)+l.ahead : cap(l.in)]
	if l.reading || len(l.landing) > 0 || len(room) == 0 {
		return
	}
	// The end of the stream, or a reset, is found again by the next read.
	if n, errno := receive(l.socket, nil, room); errno == 0 && n > 0 {
		l.ahead += n
		l.markDue()
		if l.t.armed { // Otherwise the host does not count on the socket to wake it.
			l.t.armed = false
			l.t.host.Wake()
		}
	}
}

func (l *link) readSome() (worked bool) {
	if n := l.ahead; n > 0 && !l.broken {
		l.ahead, worked = 0, true
		l.consume(n)
	}
	for range maxReads {
		if l.broken {
			break
		}
		room := l.in[len(l.in):cap(l.in)]
		asked := len(l.landing) + len(room)
		n, errno := receive(l.socket, l.landing, room)
		switch {
		case errno == unix.EAGAIN || errno == unix.EINTR:
			return worked
		case errno != 0:
			l.fail(errno)
		case n == 0:
			l.fail(io.EOF)
		default:
			if more := l.consume(n); !more || n < asked {
				return true
			}
		}
		worked = true
	}
	return worked
}

// consume handles n new bytes, and reports whether more are wanted.
func (l *link) consume(n int) (more bool) {
	more = true
	if len(l.landing) > 0 {
		landed := min(n, len(l.landing))
		if l.landing, n = l.landing[landed:], n-landed; len(l.landing) > 0 {
			return true
		}
		l.landing = nil // Even an empty slice would keep the program's buffer from the collector.
		more = l.receiver.Landed()
	}
	rest := l.in[:len(l.in)+n]
	for len(rest) >= lengthSize && !l.broken {
		size, record := int(binary.LittleEndian.Uint32(rest)), rest[lengthSize:]
		switch {
		case size == filler || size == ackNow:
			if size == ackNow && l.ackAt.IsZero() {
				l.ackAt, l.t.acking = time.Now().Add(ackDelay), append(l.t.acking, l)
			}
			rest = record
			continue
		case size <= len(record):
			more, rest = l.receiver.Deliver(record[:size]), record[size:]
			continue
		case size > transport.MinRecord && len(record) >= landingStart:
			l.land(record, size)
			rest = nil
		}
		break
	}
	l.in = l.in[:copy(l.in[:cap(l.in)], rest)]
	return more
}

// land directs the rest of a long record to its place.
func (l *link) land(start []byte, size int) {
	var place []byte
	if size <= maxRecord {
		place = l.receiver.Land(start, size)
	}
	head := size - len(place)
	if place == nil || head > len(start) {
		l.fail(errBadRecord)
		return
	}
	l.landing = place[copy(place, start[head:]):]
}
