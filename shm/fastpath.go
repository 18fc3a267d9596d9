package shm

import (
	"sync/atomic"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/transport"
)

// A reader that polls a line while the writer is taking it makes the line travel twice. So after
// a short record a rank delays its first poll for the reply, for as long as that tends to find
// the reply there. link.hold is that delay, in 1/16 of a PAUSE instruction.
const (
	holdsPerPause = 16
	maxHold       = 8 * holdsPerPause
	// A look that is too early adds this much, and one that is not takes away 1.
	holdStep = 3

	// A reader that has caught up with a stream stays behind it by one pause for each record so far, up to
	// maxLag. Reading each line just as it is written would slow the sender for every record.
	maxLag = 32
)

// Put implements transport.FastPath.
func (l *link) Put(first, second uint64, body []byte) bool {
	if l.writer == nil || !l.writer.Put(first, second, body) {
		return l.putSlowly(first, second, body)
	}
	l.t.written, l.t.streak, l.replyDue = l, 0, len(body) <= eager.ShortBody
	l.Flush()
	return true
}

func (l *link) putSlowly(first, second uint64, body []byte) bool {
	if head := eager.Head(first, second); !l.Send(head[:], body) {
		return false
	}
	l.Flush()
	return true
}

// holdBack delays the first poll after a short record.
func (l *link) holdBack() {
	l.replyDue = false
	if l.lane == nil || !l.lane.entered {
		return
	}
	for range l.hold / holdsPerPause {
		cpu.Relax()
	}
	l.t.prepare()
	if l.lane.reader.Ready() {
		l.hold = max(l.hold-1, 0)
	} else {
		l.hold = min(l.hold+holdStep, maxHold)
	}
}

// ClaimWord implements transport.Claimer.
func (l *link) ClaimWord(own bool, index int) *atomic.Uint64 {
	if own {
		return eager.Word(l.here.claims, 8*index)
	}
	return eager.Word(l.there.claims, 8*index)
}

// idle follows a poll that has found nothing.
func (t *shm) idle() {
	for ; t.lag > 0; t.lag-- {
		cpu.Relax()
	}
	if t.written != nil {
		t.prepare()
	}
}

// Next implements transport.Reader.
func (t *shm) Next(from transport.Link, looks int) (to transport.Receiver, record []byte, more bool) {
	lanes := t.active
	if l, named := from.(*link); named {
		if l.lane == nil || !l.lane.entered {
			return nil, nil, false
		}
		lanes = []*lane{l.lane}
	} else if len(lanes) > 1 {
		// Each sender has its turn at being first.
		first := lanes[0]
		lanes[copy(lanes, lanes[1:])] = first
	}
	if l := t.written; l != nil && l.replyDue && looks > 1 {
		l.holdBack()
	}
	for ; looks > 0; looks-- {
		if t.inbox.Ready() || len(lanes) == 0 {
			return nil, nil, false
		}
		for _, lane := range lanes {
			if lane.reader.Ready() {
				return lane.link.receiver, t.take(lane), false
			}
		}
		if t.lag > 0 || t.written != nil {
			t.idle()
		}
	}
	return nil, nil, true
}

// Unread implements transport.Reader.
func (t *shm) Unread() {
	t.taken.reader.Unread()
	t.streak, t.lag = 0, 0
}
