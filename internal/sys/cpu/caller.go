package cpu

import (
	"runtime"
	"sync/atomic"
)

// trusted has return addresses that runtime.Callers has agreed with, each where it hashes to.
var trusted [1 << 10]atomic.Uintptr

// Caller returns the place from which its caller's caller was called, as runtime.Callers would.
// That takes hundreds of nanoseconds, so it is asked only until it has confirmed what the frame
// pointers say, which it never does behind inlining or a wrapper. The caller must not be inlined.
//
//go:noinline
func Caller() uintptr {
	guess := thirdReturn()
	slot := &trusted[uint64(guess)*0x9e3779b97f4a7c15>>54]
	if guess != 0 && slot.Load() == guess {
		return guess
	}
	var pc [1]uintptr
	if runtime.Callers(4, pc[:]); pc[0] == guess {
		slot.Store(guess)
	}
	return pc[0]
}
