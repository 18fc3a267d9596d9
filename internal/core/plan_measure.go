package core

import (
	"cmp"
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
	order := func(a, b int) int { return cmp.Compare(a^t.rank, b^t.rank) }
	var timed bool
	t.locked(func() {
		timed = slices.ContainsFunc(t.engine.linkedChannels(), func(ch *Channel) bool { return ch.plan.Period > 0 || ch.plan.Deadline > 0 })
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
func (t *commit) compareClocks(rank int, l *planLink, wantsRate bool) (_ bool, err error) {
	var out, in [1]byte
	if wantsRate {
		out[0] = 1
	}
	if err := t.group().Exchange(rank, out[:], in[:]); err != nil {
		return false, err
	}
	t.locked(func() {
		t.engine.clocks.Read(l.peer.rank, clockRounds, !l.peer.traits.Maps)
		// If the peer goes or the call breaks, the next exchange fails.
		_ = t.engine.sched.AwaitCondition(t.stepper.ctx, func() bool { return !l.clock.Reading() || !l.peer.up() || t.isTroubled() })
	})
	return wantsRate || in[0] != 0, nil
}

// measureRate times transfers in both directions at once, as channels may run.
func (t *commit) measureRate(rank int, l *planLink) error {
	memory := make([]byte, 2*rateBytes)
	if block, err := t.Alloc(len(memory)); err == nil {
		memory = block
		defer func() { _ = t.engine.world.Free(block) }() // which fails only once all memory has gone
	}
	best, previous := time.Duration(math.MaxInt64), time.Duration(0)
	for range rateRounds {
		start := t.engine.now()
		if err := t.group().Exchange(rank, memory[:rateBytes], memory[rateBytes:]); err != nil {
			return err
		}
		// One exchange may end early, on what the link has buffered. Two in a row cannot.
		if previous != 0 {
			best = min(best, (t.engine.now()-previous)/2)
		}
		previous = start
	}
	t.locked(func() {
		l.rate = max(l.rate, rateBytes/float64(max(best-l.clock.Latency(), best/2, 1)))
	})
	return nil
}
