//go:build !race

package cpu

import (
	"sync/atomic"
	"unsafe"
)

// Publish is a release store, which on amd64 every store is; the compiler keeps stores in
// their order. Go's atomic store is an exchange, which would wait for a cache line that
// the reader keeps taking back, and a call into assembly costs more than the store.
func Publish(word *atomic.Uint64, value uint64) { *(*uint64)(unsafe.Pointer(word)) = value }
