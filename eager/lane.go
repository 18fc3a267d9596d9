package eager

import (
	"sync/atomic"

	"github.com/tryst/tryst/internal/cpu"
	"github.com/tryst/tryst/internal/wire"
)

// A lane is the reader's position, then a ring. Each record in the ring begins a
// cache line with a header word, which is stored last and holds the number of the
// lap, and the record's distance from the header and length. The last record of a lap runs on into slack beyond
// the ring's end, so no record is ever split.
const (
	ringSize   = 512 << 10
	headerSize = 8
	slack      = (line + MaxRecord + Apart - 1) / Apart * Apart

	// LaneSize is the memory of a lane.
	LaneSize = Apart + ringSize + slack

	// The reader gives space back in batches, as the writer must fetch each report.
	reportEvery   = ringSize / 8
	stampShift    = 24
	claimDistance = 4 * line
	maxClaim      = 20 * line
	// A body this long begins a cache line, which makes copying it faster.
	alignedBody = 512
	// commonHead is that of a small message, which is worth copying without a call.
	commonHead = wire.EnvelopeSize
)

// stamp is the upper part of the header at a position. It is never zero.
func stamp(position uint64) uint64 { return position/ringSize + 1 }

func header(position uint64, start, length int) uint64 {
	return stamp(position)<<stampShift | uint64(start)<<16 | uint64(length)
}

// after returns the position that follows a record of a size, with its header.
func after(position uint64, size int) uint64 {
	end := position + uint64(size+line-1)&^(line-1)
	return min(end, position&^(ringSize-1)+ringSize)
}

// A LaneWriter is the sender's end of a lane.
type LaneWriter struct {
	ring     []byte
	reported *atomic.Uint64
	position uint64
	read     uint64 // the last report seen
	copier   copier
	// clean has a bit for each line that does not begin with old payload, which the
	// reader could take for a header. Only the other lines have to be cleared ahead.
	clean [ringSize / line / 64]uint64
}

// NewLaneWriter begins to write a lane that NewLaneReader has reset.
func NewLaneWriter(lane []byte) *LaneWriter {
	return &LaneWriter{reported: Word(lane, 0), ring: lane[Apart:LaneSize]}
}

// Write adds a record, and reports false if there is no room.
func (w *LaneWriter) Write(head, body []byte) bool {
	length := len(head) + len(body)
	if next := w.position + line; len(head) == commonHead && length <= line-headerSize && next-w.read < ringSize && w.isClean(next) {
		w.writeLine((*[commonHead]byte)(head), body)
		return true
	}
	start := headerSize
	if len(body) >= alignedBody && len(head) <= line-headerSize {
		start = line - len(head)
	}
	next := after(w.position, start+length)
	if next-w.read >= ringSize {
		if w.read = w.reported.Load(); next-w.read >= ringSize {
			return false
		}
	}
	offset := int(w.position % ringSize)
	if index := next % ringSize / line; !w.isClean(next) {
		cpu.Publish(Word(w.ring, int(index*line)), 0)
		w.clean[index/64] |= 1 << (index % 64)
	}
	record := w.ring[offset+start:][:length]
	long := len(body) >= minStreamed && start > headerSize
	if long {
		w.copier.copy(record[len(head):], body)
	} else {
		cpu.Copy(record[len(head):], body)
	}
	copy(record, head)
	cpu.Publish(Word(w.ring, offset), header(w.position, start, length))
	if lines := int(next-w.position) / line; lines > 1 {
		w.soil(offset/line+1, offset/line+lines)
	}
	// Own the lines of the next such record by the time that it is written, but leave
	// the nearest to the reader, which is about to poll them.
	if !long {
		cpu.Claim(w.ring[next%ringSize+claimDistance:][:min(next-w.position, maxClaim)])
	}
	w.position = next
	return true
}

// writeLine is Write for the usual record: a small message, in one line, with room.
func (w *LaneWriter) writeLine(head *[commonHead]byte, body []byte) {
	rest := w.ring[w.position%ringSize:]
	cell := (*[line]byte)(rest)
	// In words, as the head was written: a wider load would have to wait for those stores.
	*(*[8]byte)(cell[8:]), *(*[8]byte)(cell[16:]) = [8]byte(head[:]), [8]byte(head[8:])
	copy(cell[headerSize+commonHead:], body)
	cpu.Publish(Word(cell[:], 0), header(w.position, headerSize, commonHead+len(body)))
	w.position += line
	cpu.Claim(rest[line+claimDistance:][:line])
}

func (w *LaneWriter) isClean(position uint64) bool {
	index := position % ringSize / line
	return w.clean[index/64]&(1<<(index%64)) != 0
}

// soil clears the bits of the lines [from, to).
func (w *LaneWriter) soil(from, to int) {
	for from < to {
		n := min(to-from, 64-from%64)
		w.clean[from/64] &^= ^uint64(0) >> (64 - n) << (from % 64)
		from += n
	}
}

// Reported returns a number that changes when the reader gives space back.
func (w *LaneWriter) Reported() uint64 { return w.reported.Load() }

// Seen returns what Reported was when Write last looked.
func (w *LaneWriter) Seen() uint64 { return w.read }

// A LaneReader is the receiver's end of a lane.
type LaneReader struct {
	header   *atomic.Uint64 // of the next record
	stamp    uint64
	size     int // of the last Record, from its header on
	ring     []byte
	reported *atomic.Uint64
	position uint64
	read     uint64 // the last report made
}

// NewLaneReader resets a lane that has no writer.
func NewLaneReader(lane []byte) LaneReader {
	r := LaneReader{reported: Word(lane, 0), ring: lane[Apart:LaneSize]}
	r.seek(0)
	r.header.Store(0)
	r.reported.Store(0)
	return r
}

func (r *LaneReader) seek(position uint64) {
	r.position, r.header = position, Word(r.ring, int(position%ringSize))
	r.stamp = stamp(position) << stampShift >> stampShift
}

// Ready reports whether a record has arrived.
func (r *LaneReader) Ready() bool { return r.header.Load()>>stampShift == r.stamp }

// Record returns the record that is Ready. It is valid until Consume.
func (r *LaneReader) Record() ([]byte, error) {
	word := r.header.Load()
	start, length := int(uint8(word>>16)), int(uint16(word))
	if r.size = start + length; length > MaxRecord || start < headerSize || start > line {
		return nil, ErrCorrupt
	}
	return r.ring[int(r.position%ringSize)+start:][:length], nil
}

// Consume moves past that record. It reports whether it gave space back, with a
// store that is ordered before later loads.
func (r *LaneReader) Consume() (reported bool) {
	if next := r.position + line; r.size <= line && next%ringSize != 0 {
		// A branch, so that finding the next header need not wait for this one to be fetched.
		r.position, r.header = next, Word(r.ring, int(next%ringSize))
	} else {
		r.seek(after(r.position, r.size))
	}
	if r.position-r.read < reportEvery {
		return false
	}
	r.read = r.position
	r.reported.Store(r.read)
	return true
}
