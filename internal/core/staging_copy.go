package core

import (
	"time"

	"github.com/tryst/tryst/internal/sys/cpu"
)

const (
	// stagingStep is copied between looks for a CTS.
	stagingStep = 64 << 10
	// Staging memory is used again, so its lines tend to be in the last receiver's cache. If the two
	// cores share none, taking them back is several times slower than streaming past the caches.
	// A long copy tries a piece each way, and streams the rest if that wins by a margin, since
	// it is slower for the receiver.
	stagingTrial    = 16 << 10
	minTriedStaging = 8 * stagingTrial
	streamingMargin = 3
)

// A stagingCopy is how far a message has been staged, and in which way it goes on.
type stagingCopy struct {
	copied  int
	plain   time.Duration // that the first trial took
	streams bool
}

// step copies the next piece, and returns its length.
func (c *stagingCopy) step(staging, data []byte) int {
	n := min(stagingStep, len(data)-c.copied)
	if c.onTrial(len(data)) {
		n = stagingTrial
	}
	if to, from := staging[c.copied:][:n], data[c.copied:][:n]; c.streams {
		cpu.Stream(to, from)
	} else {
		copy(to, from)
	}
	return n
}

func (c *stagingCopy) onTrial(length int) bool {
	return length >= minTriedStaging && c.copied < 2*stagingTrial
}

// stepped records a step of n bytes of a message of some length.
func (c *stagingCopy) stepped(n, length int, took time.Duration) {
	switch {
	case !c.onTrial(length):
	case c.copied == 0:
		c.plain, c.streams = took, true
	default:
		c.streams = c.plain > streamingMargin*took
	}
	c.copied += n
}
