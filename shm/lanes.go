package shm

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/tryst/tryst/eager"
)

// A receiver lends its lanes to the senders that use its inbox most. A sender
// announces each switch through the inbox, in order with its records there, so the
// receiver always knows which of the two to read first.
const (
	recordCell = iota
	// From the lender: use the lane with this index; give it back.
	grantCell
	recallCell
	// From the borrower: what follows is in the lane; what follows is in the inbox.
	enterCell
	leaveCell
)

type lane struct {
	reader   eager.LaneReader
	link     *link // nil if free
	entered  bool
	touched  bool   // it has been lent at some time
	lastUsed uint64 // by shm.clock
	load     int    // its part of shm.volume
}

// readLane delivers up to limit records, and reports whether more are wanted.
func (t *shm) readLane(lane *lane, limit int) (more bool) {
	for more = true; more && limit > 0 && lane.reader.Ready(); limit-- {
		record := t.take(lane)
		if record == nil {
			break
		}
		more = lane.link.receiver.Deliver(record)
	}
	t.release(lane)
	return more
}

func (t *shm) release(lane *lane) {
	if bytes := lane.reader.Release(); bytes > 0 {
		t.gaveBack(lane, bytes)
	}
}

// take gives back the space of the records before, and returns the one that is ready, or nil if the link is broken.
func (t *shm) take(lane *lane) []byte {
	if bytes := lane.reader.Release(); bytes > 0 { // This is release, which is too long to be inlined.
		t.gaveBack(lane, bytes)
	}
	if lane != t.taken {
		t.taken, t.streak = lane, 0
	}
	lane.lastUsed = t.clock
	t.lag, t.streak = t.streak, min(t.streak+1, maxLag)
	record := lane.reader.Next()
	if record == nil || lane.link.broken {
		lane.link.fail(eager.ErrCorrupt)
		return nil
	}
	return record
}

// prepare uses an idle moment for the lane that was written last.
func (t *shm) prepare() {
	if w := t.written.writer; w == nil || !w.Prepare() {
		t.written = nil
	}
}

// drainLane delivers all that a sender wrote before it stopped using the lane.
func (t *shm) drainLane(lane *lane) {
	for i := 0; i < wideLaneSize && lane.entered && lane.reader.Ready() && !lane.link.broken; i++ {
		t.readLane(lane, math.MaxInt)
	}
}

func (l *link) onCell(a eager.Arrival) {
	switch t, lane := l.t, l.lane; {
	case l.broken: // the cell still has to go back to its sender
	case a.Kind == recordCell:
		l.receiver.Deliver(a.Record)
		t.considerLending(l)
	case a.Kind == grantCell && len(a.Record) == 4 && binary.LittleEndian.Uint32(a.Record) < laneCount:
		l.granted = l.peer.lane(int(binary.LittleEndian.Uint32(a.Record)))
		l.enter()
	case a.Kind == recallCell:
		l.leave()
	case a.Kind == enterCell && lane != nil && !lane.entered:
		lane.entered, lane.lastUsed = true, t.clock
		t.active = append(t.active, lane)
	case a.Kind == leaveCell && lane != nil:
		t.drainLane(lane)
		t.retire(lane)
	default:
		l.fail(eager.ErrCorrupt)
	}
	l.here.consumed.Add(1)
	if !l.broken {
		l.offerRoom()
	}
}

// enter switches to a granted lane. If the inbox has no room to say so, the next
// Send tries again.
func (l *link) enter() bool {
	if !l.signal(enterCell, nil) {
		return false
	}
	l.writer, l.granted = eager.NewLaneWriter(l.granted), nil
	return true
}

// leave gives a lane back, entered or not, and reports whether it did. If the inbox has no
// room to say so, the lender asks again.
func (l *link) leave() bool {
	if l.writer == nil && l.granted == nil || !l.signal(leaveCell, nil) {
		return false
	}
	l.writer, l.granted = nil, nil
	return true
}

// signal sends a cell about a lane.
func (l *link) signal(kind uint32, record []byte) bool {
	if !l.sendCell(kind, record, nil) {
		return false
	}
	l.Flush()
	return true
}

// retire frees a lane that its borrower is sure to have left.
func (t *shm) retire(lane *lane) {
	t.stopReading(lane)
	lane.link.lane = nil
	lane.link, lane.load = nil, 0
}

func (t *shm) stopReading(stopped *lane) {
	t.active = slices.DeleteFunc(t.active, func(other *lane) bool { return other == stopped })
	stopped.entered = false
}
