package eager

import (
	"github.com/tryst/tryst/internal/sys/cpu"
)

const (
	// A writer of short records clears a batch whenever less than minCleared is left.
	minCleared = 256
	clearBatch = 1 << 10
	maxBatch   = 4 << 10
	// maxPrepared is the longest burst that Prepare gets ready for: an eager message, with its heads.
	maxPrepared = 80 << 10
)

// A LaneWriter is the sender's end of a lane.
type LaneWriter struct {
	laneEnd
	// The lines from position up to cleared, one at least, begin with zero. Storing that has
	// also taken them from the reader's cache, which is most of what writing them costs.
	cleared uint64
	wanted  uint64 // how far Prepare is to clear
	rested  uint64 // the position when it was last called
	refused uint64 // the reader's report when Write last found no room
	copier  copier
}

// NewLaneWriter begins to write a lane that NewLaneReader has reset.
func NewLaneWriter(lane []byte) *LaneWriter {
	return &LaneWriter{laneEnd: newLaneEnd(lane), cleared: line}
}

// Put is Write for a head of two little-endian words.
func (w *LaneWriter) Put(first, second uint64, body []byte) bool {
	if len(body) > ShortBody || w.cleared-w.position <= line {
		return w.putLong(first, second, body)
	}
	r := w.lineAt(w.position)
	w.position += line
	r.first, r.second = first, second
	copy(r.body[:], body)
	cpu.Publish(&r.header, header(headerSize, shortHead+len(body)))
	if w.cleared-w.position < minCleared {
		w.clear(clearBatch)
	}
	return true
}

func (w *LaneWriter) putLong(first, second uint64, body []byte) bool {
	head := Head(first, second)
	return w.Write(head[:], body)
}

// Write adds a record, and reports false if there is no room.
func (w *LaneWriter) Write(head, body []byte) bool {
	start, length := headerSize, len(head)+len(body)
	if len(body) >= alignedBody && len(head) <= line-headerSize {
		start = line - len(head)
	}
	next := w.after(start + length)
	prepared := next < w.cleared
	if !prepared {
		if !w.hasRoom(next + line) {
			w.refused = w.read
			return false
		}
		cpu.Publish(&w.lineAt(next).header, 0)
		w.cleared = next + line
	}
	record := w.ring[w.position&w.mask:][start:][:length]
	long := len(body) >= minStreamed && start > headerSize
	if long && !prepared {
		w.copier.copy(record[len(head):], body, w.position)
	} else {
		cpu.Copy(record[len(head):], body)
	}
	copy(record, head)
	cpu.Publish(&w.lineAt(w.position).header, header(start, length))
	size := next - w.position
	if w.position = next; !long && w.cleared-next < minCleared+size {
		w.clear(max(clearBatch, min(size, maxBatch)))
	}
	return true
}

// hasRoom reports whether the reader has left all that lies a lap before end.
func (w *LaneWriter) hasRoom(end uint64) bool {
	if end-w.read > w.mask {
		w.read = w.reported.Load()
	}
	return end-w.read <= w.mask
}

// clear clears the next lines, if there is room. Taking many at once is as quick as taking one.
func (w *LaneWriter) clear(bytes uint64) bool {
	end := w.cleared + bytes
	if !w.hasRoom(end) {
		return false
	}
	for position := w.cleared; position < end; position += line {
		cpu.Publish(&w.lineAt(position).header, 0)
	}
	w.cleared = end
	return true
}

// Prepare takes ownership of some of the cache lines that a repeat of the last burst would write. It is
// for an idle sender, and reports whether there are more.
func (w *LaneWriter) Prepare() (more bool) {
	if w.rested != w.position {
		burst := w.position - w.rested
		// A reader that keeps up has looked at the next line, and so shares it again.
		cpu.Publish(&w.lineAt(w.position).header, 0)
		// Non-temporal stores have no use for the lines, and a copy that is timed must find them untouched.
		if burst > maxPrepared || burst >= minStreamed && (w.copier.Favourite() || w.position >= w.copier.due) {
			burst = 0
		}
		w.wanted, w.rested = w.position+burst+line, w.position
	}
	return w.cleared < w.wanted && w.clear(clearBatch)
}

// HasMoved reports whether the reader has given space back since Write last found none.
func (w *LaneWriter) HasMoved() bool { return w.reported.Load() != w.refused }

// BurstLimit returns the length up to which an idle lane has room for a Burst of records.
func (w *LaneWriter) BurstLimit() int {
	ring := int(w.mask + 1)
	return (ring-ring/reportsPerLap-slack)/Burst - 2*line
}
