package cpu

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// Prefetch starts to fetch the cache lines of b, which is not empty.
//
//go:noescape
func Prefetch(b []byte)

// Relax lets the core's other thread have it for a moment.
func Relax()

// Copy is copy for slices that do not overlap, where one is in another core's cache.
// There a vector loop beats the string instruction that Go would use.
func Copy(dst, src []byte) int {
	if len(src) < minVectorCopy || len(dst) < len(src) || !cpu.X86.HasAVX2 {
		return copy(dst, src)
	}
	vectorCopy(&dst[0], &src[0], len(src))
	return len(src)
}

//go:noescape
func vectorCopy(dst, src *byte, n int)

// Stream is Copy past the caches, for a reader that shares none with this core. Dst
// is as long as src, and should begin a cache line. The stores are ordered before later ones.
func Stream(dst, src []byte) {
	whole := len(src) &^ (CacheLine - 1)
	if whole == 0 || !cpu.X86.HasAVX2 || uintptr(unsafe.Pointer(&dst[0]))%CacheLine != 0 {
		copy(dst, src)
		return
	}
	streamCopy(&dst[:whole][0], &src[0], whole)
	copy(dst[whole:], src[whole:])
}

//go:noescape
func streamCopy(dst, src *byte, n int)

// Yield is sched_yield. Every return after a switch of process is mispredicted, so it
// pays to have no wrappers to return through.
func Yield()

// thirdReturn returns the return address of the third frame up, of which its caller's is the first.
func thirdReturn() uintptr
