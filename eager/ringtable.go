package eager

import "sync/atomic"

// A ring table is the memory in which the senders of a node divide rings. It has a
// cache line for each receiver: its name, the head and the tail. Every change is one
// compare-and-swap, so a sender may be stopped or killed at any point.
//
// A receiver numbers its loans upwards from 1, and the head and tail hold that number
// above a position. Both words only ever grow, so a sender that acts on old news can
// neither reopen a loan nor reserve in the one that followed it.
const (
	tableEntries = 1 << 16
	// RingTableSize is the address space of a table, which starts as zeros.
	RingTableSize = tableEntries * line
	maxProbes     = 64

	closedBit    = 1 << 31
	lastPosition = closedBit - 1
)

func mark(loan, position uint32) uint64 { return uint64(loan)<<32 | uint64(position) }
func loanOf(word uint64) uint32         { return uint32(word >> 32) }

// raise makes word at least value.
func raise(word *atomic.Uint64, value uint64) {
	for old := word.Load(); old < value && !word.CompareAndSwap(old, value); {
		old = word.Load()
	}
}

// A RingCursor is a sender's hold on one receiver's entry in a ring table.
type RingCursor struct{ head, tail *atomic.Uint64 }

// FindRing returns the cursor of the receiver with a name, which is random and not
// zero, or false if the table is too full.
func FindRing(table []byte, receiver uint64) (RingCursor, bool) {
	for probe := range uint64(maxProbes) {
		entry := table[(receiver+probe)%tableEntries*line:]
		if name := Word(entry, 0); name.CompareAndSwap(0, receiver) || name.Load() == receiver {
			return RingCursor{head: Word(entry, 8), tail: Word(entry, 16)}, true
		}
	}
	return RingCursor{}, false
}

// Open begins a loan, unless another sender has begun it or a later one.
func (c RingCursor) Open(loan uint32) { raise(c.head, mark(loan, 0)) }

// Tail returns the last tail that any sender has been told of.
func (c RingCursor) Tail(loan uint32) uint32 {
	if tail := c.tail.Load(); loanOf(tail) == loan {
		return uint32(tail)
	}
	return 0
}

// Reserve returns the position of a slot, or false if the ring is full or the loan
// is over. The caller then owes the receiver a packet there.
func (c RingCursor) Reserve(loan uint32) (position uint32, ok bool) {
	for {
		head := c.head.Load()
		position = uint32(head)
		end := uint64(position) + 1
		if loanOf(head) != loan || end > lastPosition || end > uint64(c.Tail(loan))+RingSlots {
			return 0, false
		}
		if c.head.CompareAndSwap(head, mark(loan, uint32(end))) {
			return position, true
		}
	}
}

// Free notes the receiver's tail, and reports false if it lies past the head.
func (c RingCursor) Free(loan, tail uint32) bool {
	if head := c.head.Load(); loanOf(head) == loan && tail > uint32(head)&lastPosition {
		return false
	}
	raise(c.tail, mark(loan, tail))
	return true
}

// Close ends a loan for all senders. It returns the end of the last reservation,
// unless a later loan has taken the entry.
func (c RingCursor) Close(loan uint32) (end uint32, known bool) {
	for {
		head := c.head.Load()
		if loanOf(head) != loan {
			return 0, false
		}
		if c.head.CompareAndSwap(head, head|closedBit) {
			return uint32(head) & lastPosition, true
		}
	}
}
