package eager

import (
	"time"

	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/trial"
)

const (
	// minStreamed is the shortest body that can repay a trip through memory.
	minStreamed = 4 << 10
	// Each way of copying is timed once in so many bytes, or in two laps if that is more.
	timingPeriod = 2 << 20
)

// A copier writes long bodies into a lane, with the way that its trial favours.
type copier struct {
	trial.Copier
	comparing bool
}

// copy writes the body of the record at a position in a ring of a size. What a plain store
// costs depends on how its line was written a lap ago, so the one that is timed always
// begins a lap, and follows another.
func (c *copier) copy(dst, src []byte, position, ring uint64) {
	switch at := position % max(timingPeriod, 2*ring); {
	case at == 0:
		cpu.Copy(dst, src)
	case at == ring, c.comparing:
		start := time.Now()
		trial.Copy(dst, src, c.comparing)
		c.Copied(c.comparing, len(src), time.Since(start))
		c.comparing = !c.comparing
	default:
		trial.Copy(dst, src, c.Favourite())
	}
}
