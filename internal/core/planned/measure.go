package planned

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"
)

// A link is measured by the best of several exchanges, since whatever else the machine
// does can only add to their time.
const (
	clockRounds = 24
	rateRounds  = 5
	rateBytes   = 1 << 20
)

// measureLinks visits the peers of the new channels. Each pair of ranks has the same
// place in the order of both, so none waits in a circle, and many measure at once.
func (t *commit) measureLinks() error {
	order := func(a, b int) int { return cmp.Compare(a^t.comm.Rank(), b^t.comm.Rank()) }
	var timed bool
	t.locked(func() {
		timed = slices.ContainsFunc(t.rank.linkedChannels(), func(ch *Channel) bool { return ch.plan.Period > 0 || ch.plan.Deadline > 0 })
	})
	for _, rank := range slices.SortedFunc(maps.Keys(t.with), order) {
		l := t.with[rank][0].link
		wantsRate, err := t.compareClocks(rank, l, timed)
		if err == nil && wantsRate {
			err = t.measureRate(rank, l)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// compareClocks also finds the latency, and whether either rank wants the rate.
func (t *commit) compareClocks(rank int, l *Link, wantsRate bool) (_ bool, err error) {
	var out, in [1]byte
	if wantsRate {
		out[0] = 1
	}
	if err := t.group.Fresh().Exchange(rank, out[:], in[:]); err != nil {
		return false, err
	}
	t.locked(func() {
		if l.peer.Up() {
			l.traits = l.peer.Link().Traits()
		}
		t.rank.clocks.Read(l.peerRank, clockRounds, !l.traits.Maps)
		ctx, cancel := context.WithCancel(t.ctx)
		defer cancel()
		t.stopReading = cancel
		// If the peer goes or the call breaks, the next exchange fails.
		_ = t.rank.sched.AwaitCondition(ctx, func() bool { return !l.clock.Reading() || !l.peer.Up() || t.comm.Broken() })
	})
	return wantsRate || in[0] != 0, nil
}

// measureRate times transfers in both directions at once, as channels may run.
func (t *commit) measureRate(rank int, l *Link) error {
	memory := make([]byte, 2*rateBytes)
	t.locked(func() {
		if t.halted != nil {
			return // The memory may have been closed.
		}
		if block, err := t.rank.memory.Alloc(len(memory)); err == nil {
			memory = block
		}
	})
	defer t.locked(func() { t.rank.memory.Free(memory) }) // It ignores memory that is not its own.
	best, previous := time.Duration(math.MaxInt64), time.Duration(0)
	for range rateRounds {
		start := t.rank.sched.Now()
		if err := t.group.Fresh().Exchange(rank, memory[:rateBytes], memory[rateBytes:]); err != nil {
			return err
		}
		// One exchange may end early, on what the link has buffered. Two in a row cannot.
		if previous != 0 {
			best = min(best, (t.rank.sched.Now()-previous)/2)
		}
		previous = start
	}
	t.locked(func() {
		l.rate = max(l.rate, rateBytes/float64(max(best-l.clock.Latency(), best/2, 1)))
	})
	return nil
}
