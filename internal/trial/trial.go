// Package trial chooses between two ways of moving bytes by timing both. Which is faster depends on
// the caches that two cores share, and threads move, so the slower way is tried again now and then.
package trial

import (
	"math"
	"time"
)

const (
	// length is the number of times in a row that the slower way is tried. The first runs on cold caches.
	length = 3
	// Trials are spaced so that they cost about budget of the time, with between minSpacing and
	// maxSpacing uses of the faster way from one to the next.
	budget                 = 0.02
	minSpacing, maxSpacing = 24, 512
	// riseLimit bounds the factor by which one sample raises the favourite's cost, so that one stall
	// does not unseat it.
	riseLimit = 1.15
)

// A Trial is about two ways, false and true. Its zero value favours false.
type Trial struct {
	favourite   bool
	cost, other float32 // They are in nanoseconds per byte, and 0 until tried.
	trying      uint8   // The other way is to be used this many more times.
	untried     uint16  // The uses of the favourite since it last was.
}

// Favourite returns the way that has been faster.
func (t *Trial) Favourite() bool { return t.favourite }

// Close reports whether the other way has lately cost less than factor times the favourite.
func (t *Trial) Close(factor float32) bool { return t.other < factor*t.cost }

// Next returns the way to use now.
func (t *Trial) Next() bool {
	if t.trying > 0 {
		t.trying--
		return !t.favourite
	}
	return t.favourite
}

// Record says how long a way has taken for some bytes.
func (t *Trial) Record(way bool, bytes int, took time.Duration) {
	sample := max(float32(took), 1) / float32(max(bytes, 1))
	switch {
	case way != t.favourite && (t.other == 0 || sample < t.other):
		t.other = sample
	case way == t.favourite && t.cost > 0:
		t.cost, t.untried = min(sample, t.cost*riseLimit), t.untried+1
	case way == t.favourite:
		t.cost, t.untried = sample, t.untried+1
	}

	spacing := float32(length)
	switch {
	case t.other == 0:
	case t.other < t.cost:
		*t = Trial{favourite: !t.favourite, cost: t.other, other: t.cost}
		return
	default:
		spacing = min(max(length*(t.other/t.cost-1)/budget, minSpacing), maxSpacing)
	}
	if float32(t.untried) >= spacing {
		t.other, t.trying, t.untried = math.MaxFloat32, length, 0
	}
}
