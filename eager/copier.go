package eager

import (
	"time"

	"github.com/tryst/tryst/internal/trial"
)

const (
	// minStreamed is the shortest body that can repay a trip through memory.
	minStreamed = 4 << 10
	// One copy is timed in every timingPeriod bytes of a lane.
	timingPeriod = 512 << 10
)

// A copier writes long bodies into a lane, in the way that its trial favours.
type copier struct {
	trial.Copier
	due uint64 // The next copy from this position on is timed.
}

// copy writes the body of the record at a position, to lines that are as the reader left them.
func (c *copier) copy(dst, src []byte, position uint64) {
	if position < c.due {
		trial.Copy(dst, src, c.Favourite())
		return
	}
	streams := c.Next()
	start := time.Now()
	trial.Copy(dst, src, streams)
	c.Copied(streams, len(src), time.Since(start))
	c.due = position + timingPeriod
}
