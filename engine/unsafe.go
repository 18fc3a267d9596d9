package engine

// Slices are viewed as bytes and back only if their elements hold no pointers, so
// the collector finds nothing in either view. Each view keeps a real pointer to the
// memory: escape analysis must see that buffers leave for the heap.

import (
	"math/bits"
	"unsafe"

	"github.com/tryst/tryst/internal/core"
)

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// shift returns the logarithm of an element's size, which is a power of two.
func shift[T Element]() uint8 { return uint8(bits.TrailingZeros(uint(sizeOf[T]()))) }

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*sizeOf[T]())
}

func buffer[T Element](s []T) core.Buffer { return core.Buffer{Bytes: bytesOf(s), Shift: shift[T]()} }

// elements views b, which is aligned for T, as the whole elements that it holds.
func elements[T any](b []byte) []T {
	if len(b) < sizeOf[T]() {
		return []T{}
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/sizeOf[T]())
}

func aligned[T any](b []byte) bool {
	return uintptr(unsafe.Pointer(unsafe.SliceData(b)))%unsafe.Alignof(*new(T)) == 0
}

func overlap[T any](a, b []T) bool {
	return len(a) > 0 && len(b) > 0 &&
		uintptr(unsafe.Pointer(&a[0])) <= uintptr(unsafe.Pointer(&b[len(b)-1])) &&
		uintptr(unsafe.Pointer(&b[0])) <= uintptr(unsafe.Pointer(&a[len(a)-1]))
}

// coreRequests relies on a Request holding a core.Request and nothing else.
func coreRequests(requests []Request) []core.Request {
	return unsafe.Slice((*core.Request)(unsafe.Pointer(unsafe.SliceData(requests))), len(requests))
}
