package collective

import (
	"encoding/binary"
	"fmt"

	"github.com/tryst/tryst/internal/core/errs"
)

// In the calls whose parts differ in length, lengths travel in bundles of entries. A short
// part travels in its entry; a long one follows by itself, straight into its place.
type entry struct {
	src, dst int // in the communicator
	length   int
	data     []byte // empty unless the part is short
}

const (
	entrySize = 16
	// inlineLimit is the longest part for an entry, and forwardedLimit for one that is
	// passed on many times.
	inlineLimit    = 4 << 10
	forwardedLimit = 256
	// MaxBundle is more than the entries of the largest job's ranks take.
	MaxBundle = 1 << 33
	// keptRoom bounds what a Call keeps for the next one's bundles.
	keptRoom = 256 << 10
	// inline marks the length of a part that is in its entry.
	inline = 1 << 63
)

func newEntry(src, dst int, part []byte, limit int) entry {
	if len(part) > limit {
		return entry{src, dst, len(part), nil}
	}
	return entry{src, dst, len(part), part}
}

func (e *entry) whole() bool { return len(e.data) == e.length }

// take returns bytes of any content that last until the call ends.
func (c *Call) take(size int) []byte {
	if size > len(c.room)-c.roomUsed {
		if size > keptRoom {
			return make([]byte, size)
		}
		c.room, c.roomUsed = make([]byte, min(2*(len(c.room)+size), keptRoom)), 0
	}
	c.roomUsed += size
	return c.room[c.roomUsed-size : c.roomUsed : c.roomUsed]
}

// bundle encodes entries.
func (c *Call) bundle(entries []entry) []byte {
	size := entrySize * len(entries)
	for i := range entries {
		size += len(entries[i].data)
	}
	b := c.take(size)[:0]
	for i := range entries {
		e := &entries[i]
		length := uint64(e.length)
		if e.whole() {
			length |= inline
		}
		b = binary.LittleEndian.AppendUint64(b, uint64(e.src)|uint64(e.dst)<<32)
		b = append(binary.LittleEndian.AppendUint64(b, length), e.data...)
	}
	return b
}

// appendEntries decodes a bundle. The entries point into it.
func appendEntries(entries []entry, b []byte, from int) ([]entry, error) {
	for len(b) >= entrySize {
		length := binary.LittleEndian.Uint64(b[8:])
		e := entry{src: int(binary.LittleEndian.Uint32(b)), dst: int(binary.LittleEndian.Uint32(b[4:])), length: int(length &^ inline)}
		b = b[entrySize:]
		if length&inline != 0 {
			if e.length > len(b) {
				return entries, otherCall(from)
			}
			e.data, b = b[:e.length], b[e.length:]
		}
		entries = append(entries, e)
	}
	if len(b) > 0 {
		return entries, otherCall(from)
	}
	return entries, nil
}

func otherCall(rank int) error {
	return fmt.Errorf("%w: rank %d, or one that it heard from, is in another collective or has another root", errs.ErrMismatch, rank)
}

// split moves the entries that pass the test to the end, and returns where they start.
func split(entries []entry, test func(*entry) bool) int {
	first := len(entries)
	for i := first - 1; i >= 0; i-- {
		if test(&entries[i]) {
			first--
			entries[i], entries[first] = entries[first], entries[i]
		}
	}
	return first
}

// passOn sends away the call's entries that pass the test.
func (g Group) passOn(dst int, test func(*entry) bool) {
	c := g.call
	first := split(c.entries, test)
	g.send(dst, c.bundle(c.entries[first:]))
	clear(c.entries[first:])
	c.entries = c.entries[:first]
}
