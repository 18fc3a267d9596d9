package shm

import (
	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/sys/cpu"
)

// A reader that polls a line while the writer is taking it makes the line travel twice. So after
// a short record a rank holds back its first look for the reply, for as long as that tends to
// find the reply there. The hold counts sixteenths of a pause.
const (
	holdsPerPause = 16
	maxHold       = 8 * holdsPerPause
	// A look that is too early adds this much, and one that is not takes away 1.
	holdStep = 3
)

// Put implements transport.Shortcut.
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

// Next implements transport.Shortcut.
func (l *link) Next() (record []byte, ask bool) {
	t, lane := l.t, l.lane
	if lane == nil || !lane.entered || l.broken {
		return nil, false
	}
	if l.replyDue && t.written == l {
		l.holdBack()
	}
	if !lane.reader.Ready() {
		if t.written != nil {
			t.prepare()
		}
		return nil, !t.inbox.Ready()
	}
	lane.lastUsed = t.clock
	if bytes := lane.reader.Release(); bytes > 0 {
		t.gaveBack(lane, bytes)
	}
	if record = lane.reader.Next(); record == nil {
		l.fail(eager.ErrCorrupt)
	}
	return record, false
}

func (l *link) holdBack() {
	l.replyDue = false
	for range l.hold / holdsPerPause {
		cpu.Relax()
	}
	if l.t.prepare(); l.lane.reader.Ready() {
		l.hold = max(l.hold-1, 0)
	} else {
		l.hold = min(l.hold+holdStep, maxHold)
	}
}
