package eager

import (
	"time"

	"github.com/tryst/tryst/internal/cpu"
)

const (
	// minStreamed is the shortest body that can repay a trip through memory.
	minStreamed = 4 << 10
	// Of this many such bodies, one is timed for each way of copying.
	timeEvery = 128
	// Streaming must be this much faster for the writer, as it is slower for the reader.
	streamMargin = 3
)

// A copier writes long bodies into a lane. If the reader's core shares a cache with
// this one, plain stores are fastest. If not, each line has to be taken from the
// reader's cache and then fetched back from ours, and stores that stream to memory
// are about twice as fast. Threads move, so it keeps timing both.
type copier struct {
	count           uint32
	plain, streamed float32 // nanoseconds per byte
	streams         bool
}

func (c *copier) copy(dst, src []byte) {
	switch c.count++; c.count % timeEvery {
	case timeEvery / 16:
		c.plain = timed(c.plain, dst, src, false)
	case timeEvery/16 + 1:
		c.streamed = timed(c.streamed, dst, src, true)
		c.streams = c.plain > streamMargin*c.streamed
	default:
		write(dst, src, c.streams)
	}
}

func write(dst, src []byte, stream bool) {
	if stream {
		cpu.Stream(dst, src)
	} else {
		cpu.Copy(dst, src)
	}
}

// timed returns a new estimate. It rises slowly, as an interrupt or a page fault can
// make one copy take any time.
func timed(estimate float32, dst, src []byte, stream bool) float32 {
	start := time.Now()
	write(dst, src, stream)
	sample := float32(time.Since(start)) / float32(len(src))
	if estimate == 0 {
		return sample
	}
	return min(sample, 2*estimate)
}
