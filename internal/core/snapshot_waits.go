package core

import (
	"slices"

	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/inspect"
)

// describeWaits says whom each blocked goroutine needs. It may say too little, which
// can hide a cycle, but never too much, which could invent one.
func describeWaits(ops []pendingOp) (waits []inspect.Wait, omitted int) {
	var waiters []*sched.Waiter
	awaited := map[*sched.Waiter][]pendingOp{}
	for _, o := range ops {
		for _, w := range o.waiters {
			if awaited[w] == nil {
				waiters = append(waiters, w)
			}
			awaited[w] = append(awaited[w], o)
		}
	}
	room := inspect.MaxWaitRanks
	for i, w := range waiters {
		needs := needsOf(w, awaited[w], &room)
		room--
		if room < 0 {
			return waits, len(waiters) - i
		}
		waits = append(waits, inspect.Wait{Needs: needs})
	}
	return waits, 0
}

// needsOf takes the ranks that it names from room, and gives up once that is negative.
func needsOf(w *sched.Waiter, ops []pendingOp, room *int) (needs [][]int) {
	if w.Remaining <= 0 {
		return nil // it has been served, and has yet to run
	}
	// A collective wakes for either half of an exchange, only to wait for the other.
	anyWillDo := w.Remaining < len(ops) && ops[0].box == &ops[0].box.comm.messages
	type partner struct {
		peer      *peer
		anyMember *Comm
	}
	named := map[partner]bool{}
	for _, o := range ops {
		who := partner{peer: o.peer}
		if o.peer == nil {
			who.anyMember = o.box.comm
		}
		switch needsCall := o.stage == unmatched || o.stage == outOfCredit || o.stage == atPeersLimit; {
		case !needsCall && anyWillDo, *room < 0:
			return nil
		case needsCall && !named[who]:
			ranks := o.partners()
			named[who], needs, *room = true, append(needs, ranks), *room-len(ranks)
		}
	}
	if anyWillDo {
		return [][]int{slices.Compact(slices.Sorted(slices.Values(slices.Concat(needs...))))}
	}
	return needs
}

// partners returns the world ranks that could match o. This rank counts for a wildcard
// only if it is alone: it could always send to itself, and then nothing would be a cycle.
func (o *op) partners() (ranks []int) {
	if o.peer != nil {
		return []int{o.peer.rank}
	}
	c := o.box.comm
	for rank, m := range c.members {
		if p := o.engine.peers[int(m.world)]; rank != c.rank && !m.left && (p == nil || p.departure == nil) {
			ranks = append(ranks, int(m.world))
		}
	}
	if len(ranks) == 0 {
		return []int{o.engine.rank}
	}
	return ranks
}
