package eager

import (
	"sync/atomic"
	"unsafe"
)

// Word returns the word at an offset in shared memory. The offset is a multiple
// of 8, as is the address of memory, and the word is used only while it is mapped.
func Word(memory []byte, offset int) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer((*[8]byte)(memory[offset:])))
}

// lineAt returns the line at a position, in a ring that is aligned like the memory of Word.
// Both architectures are little-endian, so its words are as records have them.
func (l *laneEnd) lineAt(position uint64) *shortRecord {
	return (*shortRecord)(unsafe.Pointer(&l.ring[position&l.mask]))
}
