package rdma

// A link may be closed before it has started, without the core's lock. Its queue pair can have taken
// receive slots by then, and a provider may discard their completions with the pair. So the pair is
// broken at once, and destroyed when those have been collected.

import "time"

// abandon closes a link that never started.
func (l *link) abandon() {
	a := l.adapter
	a.mu.Lock()
	defer a.mu.Unlock()
	if l.abandoned() {
		return
	}
	l.abandonedAt, l.early = time.Now(), nil
	_ = l.pair.Break() // The pair is destroyed whether or not this worked.
	if !l.destroyIfUnused() {
		a.alarm.set(quietPatience)
	}
}

func (l *link) abandoned() bool { return !l.abandonedAt.IsZero() }

// destroyIfUnused ends the pair of a link that is both abandoned and quiet, and reports whether it
// did. Either may come first. The caller holds the adapter's mu.
func (l *link) destroyIfUnused() bool {
	if !l.abandoned() || !l.quiet || l.pair.Close() != nil {
		return false
	}
	delete(l.adapter.unstarted, l.number)
	l.adapter.pairs--
	return true
}

// onUnstartedQuiet records that a queue pair is quiet, if its link has not started.
func (a *adapter) onUnstartedQuiet(pair uint32) {
	a.harvestAll()
	a.mu.Lock()
	defer a.mu.Unlock()
	if l := a.unstarted[pair]; l != nil {
		l.quiet = true
		l.destroyIfUnused()
	}
}

// reapAbandoned ends the pairs whose provider has not reported in time that they are quiet.
func (a *adapter) reapAbandoned() {
	now := time.Now()
	a.harvestAll()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, l := range a.unstarted {
		if !l.abandoned() {
			continue
		}
		l.quiet = l.quiet || now.Sub(l.abandonedAt) >= quietPatience
		if !l.destroyIfUnused() {
			a.alarm.set(quietPatience)
		}
	}
}

// tend does the core's part in that until the first link starts. Otherwise a server whose first
// clients all left halfway would run out of queue pairs.
func (a *adapter) tend() {
	a.tending.Lock()
	defer a.tending.Unlock()
	a.mu.Lock()
	unused := a.pairs == 0
	a.mu.Unlock()
	if a.watching || unused {
		return
	}
	a.readEvents()
	a.reapAbandoned()
	a.tidy()
}
