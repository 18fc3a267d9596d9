package eager

import (
	"time"

	"github.com/tryst/tryst/internal/sys/cpu"
)

const (
	// minStreamed is the shortest body that can repay a trip through memory.
	minStreamed = 4 << 10
	// Each way of copying is timed once in so many bytes, or in two laps if that is more.
	timingPeriod = 2 << 20
	// Streaming must be this much faster for the writer, as it is slower for the reader.
	streamMargin = 4
)

// A copier writes long bodies into a lane. If the reader's core shares a cache with
// this one, plain stores are fastest. If not, each line has to be taken from the
// reader's cache and then fetched back from ours, and stores that stream to memory
// are about twice as fast. Threads move, so it keeps timing both.
type copier struct {
	plain, streamed    float32 // nanoseconds per byte
	streams, comparing bool
}

// copy writes the body of the record at a position in a ring of a size. What a plain store
// costs depends on how its line was written a lap ago, so the one that is timed always
// begins a lap, and follows another.
func (c *copier) copy(dst, src []byte, position, ring uint64) {
	switch at := position % max(timingPeriod, 2*ring); {
	case at == 0:
		cpu.Copy(dst, src)
	case at == ring:
		c.plain, c.comparing = timed(c.plain, dst, src, false), true
	case c.comparing:
		c.streamed, c.comparing = timed(c.streamed, dst, src, true), false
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
