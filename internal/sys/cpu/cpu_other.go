//go:build !amd64

package cpu

import (
	"reflect"

	"golang.org/x/sys/unix"
)

// Prefetch would start to fetch b's cache lines.
func Prefetch([]byte) {}

// Relax would let the core's other thread have it for a moment.
func Relax() {}

// Copy is copy.
func Copy(dst, src []byte) int { return copy(dst, src) }

// Stream is copy.
func Stream(dst, src []byte) { copy(dst, src) }

// Add would add the start of in to acc, and return how many bytes that was.
func Add(reflect.Kind, []byte, []byte) int { return 0 }

// Yield is sched_yield.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

func thirdReturn() uintptr { return 0 }
