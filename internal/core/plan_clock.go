package core

import (
	"cmp"
	"time"

	"github.com/tryst/tryst/internal/trace"
)

const (
	// Two hosts' clocks are taken to drift apart by no more than one part in maxDrift.
	maxDrift   = trace.MaxDrift
	probeEvery = time.Second
)

// A peerClock says how far the peer's clock is ahead of ours. A reading of it that was
// taken between two of ours bounds that on both sides, and the bounds of all readings,
// widened by the drift since, are intersected.
type peerClock struct {
	offset, low, high time.Duration
	best              time.Duration // the shortest round trip
	observed, probed  time.Duration // when; 0 if never
	drifts            bool
}

// observe learns that the peer's clock showed theirs while ours went from before to after.
func (c *peerClock) observe(before, theirs, after time.Duration) {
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

// local converts a time of the peer's.
func (c *peerClock) local(theirs time.Duration) time.Duration { return theirs - c.offset }

// uncertainty bounds the error of local.
func (c *peerClock) uncertainty(now time.Duration) time.Duration {
	return max(c.offset-c.low, c.high-c.offset) + c.drift(now)
}

// drift is the most that the clocks have moved apart since the last reading.
func (c *peerClock) drift(now time.Duration) time.Duration {
	if !c.drifts {
		return 0
	}
	return (now - c.observed) / maxDrift
}

// wantsProbe reports whether it is time for another reading, and assumes that one is asked for.
func (c *peerClock) wantsProbe(now time.Duration) bool {
	if !c.drifts || now-max(c.probed, c.observed) < probeEvery {
		return false
	}
	c.probed = now
	return true
}
