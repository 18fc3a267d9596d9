package buffer

import "unsafe"

// Aligned returns memory that may be viewed as any element type: it is
// aligned for the widest, and the collector expects no pointers in it.
func Aligned(size int) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(make([]uint64, (size+7)/8)))), size)
}
