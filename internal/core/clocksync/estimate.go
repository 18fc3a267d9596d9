package clocksync

import (
	"cmp"
	"time"

	"github.com/tryst/tryst/internal/trace"
)

// An Estimate says how far another clock is ahead of ours. A reading of it that was
// taken between two of ours bounds that on both sides, and the bounds of all readings,
// widened by the drift since, are intersected.
type Estimate struct {
	offset, low, high time.Duration
	best              time.Duration // The shortest round trip.
	observed, asked   time.Duration // When it was last read and last refreshed, or 0.
	drifts            bool
	reading           bool // A series of readings is under way.
}

// observe learns that the other clock showed theirs while ours went from before to after.
func (c *Estimate) observe(before, theirs, after time.Duration) {
	low, high := theirs-after, theirs-before
	if drift := c.drift(after); c.observed != 0 && c.low-drift <= high && low <= c.high+drift {
		low, high = max(low, c.low-drift), min(high, c.high+drift)
	}
	// A slow answer has a poor middle, so it only corrects an offset that it contradicts.
	if c.observed == 0 || after-before <= 2*c.best {
		c.offset, c.best = low+(high-low)/2, min(cmp.Or(c.best, after-before), after-before)
	}
	c.offset, c.low, c.high, c.observed = min(max(c.offset, low), high), low, high, after
}

// Local converts a time of the other clock.
func (c *Estimate) Local(theirs time.Duration) time.Duration { return theirs - c.offset }

// Uncertainty bounds the error of Local.
func (c *Estimate) Uncertainty(now time.Duration) time.Duration {
	return max(c.offset-c.low, c.high-c.offset) + c.drift(now)
}

// Latency returns half of the shortest round trip.
func (c *Estimate) Latency() time.Duration { return c.best / 2 }

// Reading reports whether the readings that Read has asked for are still coming.
func (c *Estimate) Reading() bool { return c.reading }

// drift is the most that the clocks have moved apart since the last reading.
func (c *Estimate) drift(now time.Duration) time.Duration {
	if !c.drifts {
		return 0
	}
	return (now - c.observed) / trace.MaxDrift
}
