//go:build !amd64

package eager

import "sync/atomic"

// publish is a release store.
func publish(word *atomic.Uint64, value uint64) { word.Store(value) }
