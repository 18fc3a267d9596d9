package eager

import "sync/atomic"

// publish is a release store. Go's atomic store is an exchange on amd64, which
// would wait for a cache line that the receiver keeps taking back.
//
//go:noescape
func publish(word *atomic.Uint64, value uint64)
