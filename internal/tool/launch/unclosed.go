package launch

// A rank that has started its engine and exits with 0 without Close may have lost messages.
// That does not end the job, since the other ranks may have all that they need, but it fails it.
// The exit of a rank can be seen before its last command has been read, and a wrapper's exit
// before its program's. So a keeper looks for such ranks only once no process of its is left.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxNamed is how many ranks an error names.
const maxNamed = 4

// A placedRank has no Host in a job on one.
type placedRank struct {
	Rank int
	Host string
}

// findUnclosed passes the unclosed ranks from here down to the parent, or at the top to the verdict.
func (k *keeper) findUnclosed() {
	k.pmi.awaitHangUps()
	for _, rank := range k.succeeded {
		if k.pmi.isOpen(rank) {
			k.unclosed = append(k.unclosed, placedRank{rank, k.Host.String()})
		}
	}
	if k.isTop() {
		k.verdict.Unclosed = k.unclosed
	} else if len(k.unclosed) > 0 {
		k.parent.send(message{Kind: kindUnclosed, Unclosed: k.unclosed})
	}
}

// awaitHangUps returns once the last command of every rank that is open has been read. That is
// at once, unless a process that could not be killed holds a rank's socket, or a rank has died
// while its question was with a parent that is lost.
func (s *pmiServer) awaitHangUps() {
	giveUp := time.After(lastWait)
	for rank, hungUp := range s.hangUps {
		if !s.isOpen(rank) {
			continue
		}
		select {
		case <-hungUp:
		case <-giveUp:
			return
		}
	}
}

// isOpen reports whether a rank has started an engine that it has not closed.
func (s *pmiServer) isOpen(rank int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open[rank] > 0
}

// unclosedError names the lowest of one or more ranks, and the remedy.
func unclosedError(ranks []placedRank) error {
	ranks = slices.SortedFunc(slices.Values(ranks), func(a, b placedRank) int { return cmp.Compare(a.Rank, b.Rank) })
	var names []string
	for _, r := range ranks[:min(len(ranks), maxNamed)] {
		name := fmt.Sprint("rank ", r.Rank)
		if r.Host != "" {
			name += " on " + r.Host
		}
		names = append(names, name)
	}
	who := strings.Join(names, ", ")
	if more := len(ranks) - len(names); more > 0 {
		who += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Errorf("%s exited without Close, so messages may have been lost: use engine.Run, or Close the world before exiting", who)
}
