package eager

import (
	"sync/atomic"

	"github.com/tryst/tryst/internal/sys/cpu"
)

// A lane is the reader's position, then a ring. Each record in the ring begins a cache
// line with a header word, which is stored last and holds the record's distance from the
// header and its length. The writer has cleared the next header by then, so that the reader
// cannot take old bytes for one. The last record of a lap runs on into slack beyond the
// ring's end, so no record is ever split.
const (
	headerSize = 8
	slack      = (line + MaxRecord + Apart - 1) / Apart * Apart

	// LaneOverhead is the memory of a lane beside its ring, whose size is a power of two. It takes
	// 64 KiB to leave room for the longest record whatever the reader has yet to report.
	LaneOverhead = Apart + slack
	// ShortBody is the longest body that shares a cache line with a head of two words.
	ShortBody = line - headerSize - shortHead

	// The reader gives space back so many times a lap, as the writer must fetch each report.
	reportsPerLap = 8
	// A body this long begins a cache line, which makes copying it faster.
	alignedBody = 512
	// A reader asks for this much of a record at once. Further on, the CPU's own prefetching is faster.
	maxPrefetch = 4 << 10
	// shortHead is the head of a small message.
	shortHead = 16
)

// A shortRecord is a cache line that holds a header, a head of two words, and a body.
type shortRecord struct {
	header        atomic.Uint64
	first, second uint64
	body          [ShortBody]byte
}

func header(start, length int) uint64 { return uint64(start)<<16 | uint64(length) }

// A laneEnd is what a lane's writer and reader have in common.
type laneEnd struct {
	ring     []byte
	mask     uint64 // one less than the size of the ring without its slack
	position uint64 // of the next record, in bytes since the lane was reset
	read     uint64 // the last report
	reported *atomic.Uint64
}

func newLaneEnd(lane []byte) laneEnd {
	return laneEnd{ring: lane[Apart:], mask: uint64(len(lane) - LaneOverhead - 1), reported: Word(lane, 0)}
}

// after returns the position that follows the next record, if that has a size with its header.
func (l *laneEnd) after(size int) uint64 {
	return min(l.position+uint64(size+line-1)&^(line-1), (l.position|l.mask)+1)
}

// A LaneReader is the receiver's end of a lane.
type LaneReader struct {
	laneEnd
	previous uint64 // The position of the record that Next has last returned.
}

// NewLaneReader resets a lane that has no writer.
func NewLaneReader(lane []byte) LaneReader {
	r := LaneReader{laneEnd: newLaneEnd(lane)}
	r.lineAt(0).header.Store(0)
	r.reported.Store(0)
	return r
}

// Ready reports whether a record has arrived.
func (r *LaneReader) Ready() bool { return r.lineAt(r.position).header.Load() != 0 }

// Next moves past the record that is Ready and returns it, or nil if it is corrupt. The
// record is valid until Release.
func (r *LaneReader) Next() []byte {
	word, offset := r.lineAt(r.position).header.Load(), int(r.position&r.mask)
	r.previous = r.position
	start, length := int(uint8(word>>16)), int(uint16(word))
	switch {
	case length > MaxRecord || start < headerSize || start > line:
		return nil
	case start+length <= line:
		// A branch, so that finding the next header need not wait for this one to be fetched.
		r.position += line
	default:
		r.position = r.after(start + length)
		if length > 2*line {
			cpu.Prefetch(r.ring[offset+line : offset+start+min(length, maxPrefetch)])
		}
	}
	return r.ring[offset+start:][:length]
}

// Unread undoes Next, before Release.
func (r *LaneReader) Unread() { r.position = r.previous }

// Release lets go of the records so far, and returns the bytes that it gave back. If there
// are any, that was a store which is ordered before later loads.
func (r *LaneReader) Release() (bytes int) {
	unreported := r.position - r.read
	if unreported <= r.mask/reportsPerLap {
		return 0
	}
	r.read = r.position
	r.reported.Store(r.read)
	return int(unreported)
}
