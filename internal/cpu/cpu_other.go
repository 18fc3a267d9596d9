//go:build !amd64

package cpu

import (
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Publish is a release store.
func Publish(word *atomic.Uint64, value uint64) { word.Store(value) }

// Claim would fetch b's cache lines for writing.
func Claim([]byte) {}

// Relax would let the core's other thread have it for a moment.
func Relax() {}

// Copy is copy.
func Copy(dst, src []byte) int { return copy(dst, src) }

// Stream is copy.
func Stream(dst, src []byte) { copy(dst, src) }

// Yield is sched_yield.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
