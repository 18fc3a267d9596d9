package shm

import (
	"sync/atomic"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/sys/cpu"
)

// A reader that polls a line while the writer is taking it makes the line travel twice. So after
// a short record a rank delays its first poll for the reply, for as long as that tends to find
// the reply there. link.hold is that delay, in 1/16 of a PAUSE instruction.
const (
	holdsPerPause = 16
	maxHold       = 8 * holdsPerPause
	// A look that is too early adds this much, and one that is not takes away 1.
	holdStep = 3
)

// Put implements transport.FastPath.
func (l *link) Put(first, second uint64, body []byte) bool {
	if l.writer == nil || !l.writer.Put(first, second, body) {
		return l.putSlowly(first, second, body)
	}
	l.t.written, l.replyDue = l, len(body) <= eager.ShortBody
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

// ClaimWord implements transport.FastPath.
func (l *link) ClaimWord(own bool, index int) *atomic.Uint64 {
	if own {
		return eager.Word(l.here.claims, 8*index)
	}
	return eager.Word(l.there.claims, 8*index)
}
