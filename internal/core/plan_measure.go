package core

import (
	"cmp"
	"encoding/binary"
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

// A capacity is the best that Commit has measured of a link.
type capacity struct {
	latency time.Duration
	rate    float64 // bytes per nanosecond; 0 until some channel has a period or a deadline
}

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
func (t *commit) compareClocks(rank int, l *planLink, wantsRate bool) (bool, error) {
	var out, in [9]byte
	if wantsRate {
		out[8] = 1
	}
	var previous time.Duration
	for range clockRounds {
		start := t.engine.now()
		binary.LittleEndian.PutUint64(out[:], uint64(start))
		if err := t.group().Exchange(rank, out[:], in[:]); err != nil {
			return false, err
		}
		// The peer read its clock after it had our previous message.
		if end := t.engine.now(); previous != 0 {
			t.locked(func() {
				l.clock.drifts = !l.peer.traits.Maps
				l.clock.observe(previous, time.Duration(binary.LittleEndian.Uint64(in[:])), end)
				l.capacity.latency = min(cmp.Or(l.capacity.latency, math.MaxInt64), (end-previous)/2)
			})
		}
		previous = start
	}
	return wantsRate || in[8] != 0, nil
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
		l.capacity.rate = max(l.capacity.rate, rateBytes/float64(max(best-l.capacity.latency, best/2, 1)))
	})
	return nil
}
