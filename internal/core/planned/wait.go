package planned

import (
	"context"
	"slices"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/sched"
)

// watchedRecords bounds how long watch holds the lock.
const watchedRecords = 8

// watch delivers the peer's records as they come, until a message is ready. That spares most short messages a wait.
func (ch *Channel) watch() {
	for range watchedRecords {
		if !ch.linked || ch.ready.Len() > 0 || !ch.link.peer.DeliverNext() {
			return
		}
	}
}

// wait returns once something has happened to ch, or with ctx's error.
func (ch *Channel) wait(ctx context.Context) error {
	r := ch.rank
	w := r.sched.NewWaiter(1)
	ch.waiters = append(ch.waiters, w)
	err := r.sched.Await(ctx, w)
	if err != nil {
		ch.waiters = slices.DeleteFunc(ch.waiters, func(other *sched.Waiter) bool { return other == w })
		err = errs.Canceled(err)
	}
	r.sched.Release(w)
	r.leaveSends()
	return err
}

func (ch *Channel) wake() {
	for _, w := range ch.waiters {
		ch.rank.sched.Notify(w)
	}
	ch.waiters = ch.waiters[:0]
}

// hasRivals reports whether a higher priority is open, or else another goroutine is in a call.
func (ch *Channel) hasRivals() bool {
	if l := ch.link; len(l.levels) > 1 {
		return l.isMetered(ch.level)
	}
	return !ch.rank.sched.Quiet()
}
