package snapshot

import (
	"slices"

	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/inspect"
)

// Waits says whom each blocked goroutine needs. It may say too little, which
// can hide a cycle, but never too much, which could invent one.
func Waits(ops []Op) (waits []inspect.Wait, omitted int) {
	var waiters []*sched.Waiter
	awaited := map[*sched.Waiter][]Op{}
	for _, o := range ops {
		for _, w := range o.Waiters {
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
func needsOf(w *sched.Waiter, ops []Op, room *int) (needs [][]int) {
	if w.Remaining <= 0 {
		return nil // it has been served, and has yet to run
	}
	// A collective wakes for either half of an exchange, only to wait for the other.
	anyWillDo := w.Remaining < len(ops) && !ops[0].Collective
	type partner struct{ peer, communicator int }
	named := map[partner]bool{}
	for _, o := range ops {
		who := partner{peer: o.Peer}
		if o.Peer == inspect.Any {
			who.communicator = o.Communicator
		}
		switch {
		case !o.needsCall() && anyWillDo, *room < 0:
			return nil
		case o.needsCall() && !named[who]:
			ranks := o.Partners()
			named[who], needs, *room = true, append(needs, ranks), *room-len(ranks)
		}
	}
	if anyWillDo {
		return [][]int{slices.Compact(slices.Sorted(slices.Values(slices.Concat(needs...))))}
	}
	return needs
}
