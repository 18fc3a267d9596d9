package planned

import (
	"context"
	"slices"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/sched"
)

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
