package launch

// A rank that meets an error closes the world, and only then prints why and exits. By that
// time the ranks that needed it may have failed and exited. So the first exit neither ends
// the job at once, nor is it taken for the cause.

import (
	"slices"
	"time"

	"github.com/tryst/tryst/internal/startup/pmi"
)

// exited reports whether f is a rank's own exit, and not a signal's doing or an abort.
func (f failure) exited() bool { return f.Exit != nil && f.Exit.Signal == 0 && f.Ranks > 0 }

// abortSoon gives the other ranks time for their last words. The job is over sooner if all exit.
func (k *keeper) abortSoon() {
	if wait := min(lastWords, k.Grace); wait > 0 {
		k.after(wait, k.abort)
	} else {
		k.abort()
	}
}

// findCause replaces a verdict of the first rank to exit by the first of those to leave the job.
func (k *keeper) findCause() {
	if len(k.exits) == 0 || !k.verdict.First.exited() {
		return
	}
	cause := slices.MinFunc(k.exits, func(a, b failure) int { return a.Left.At.Compare(b.Left.At) })
	// A rank that exits without Close is seen to leave only later, maybe after its peers.
	if i := slices.IndexFunc(k.exits, func(f failure) bool { return slices.Contains(cause.Left.Dead, f.Exit.Rank) }); i >= 0 {
		cause = k.exits[i]
	}
	k.verdict.First = &cause
}

// noteLeaving keeps the first word of a rank's leaving, and returns it. The caller holds mu.
func (s *pmiServer) noteLeaving(rank int, l pmi.Leaving) pmi.Leaving {
	if _, known := s.leavings[rank]; !known {
		s.leavings[rank] = l
	}
	return s.leavings[rank]
}

// gone returns how a rank left that has hung up or exited: just now, unless it said otherwise.
func (s *pmiServer) gone(rank int) pmi.Leaving {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.noteLeaving(rank, pmi.Leaving{At: now})
}
