//go:build !amd64 || race

package cpu

import "sync/atomic"

// Publish is a release store.
func Publish(word *atomic.Uint64, value uint64) { word.Store(value) }
