package core

import (
	"context"
	"slices"
)

// spin polls until something happens to ch, for a moment at most. For a short wait that is
// cheaper than becoming a waiter.
func (ch *Channel) spin(rounds int) {
	const otherArrivals = 4 // it may see so many, since each may take long
	e := ch.engine
	ch.stirred = false
	for i := 0; i < otherArrivals && !ch.stirred; i++ {
		if e.flush(); !e.calm() {
			return
		}
		if ch.deliverNext(rounds) {
			continue
		}
		if e.poll() {
			continue // what has piled up is cheapest to take all at once
		}
		e.planned.spinning = ch
		for rounds > 0 && !e.poll() && e.contenders.Load() == 0 {
			rounds--
		}
		if e.planned.spinning = nil; rounds == 0 {
			return
		}
	}
}

// deliverNext delivers the peer's next record, if the link has a shortcut that gives it soon.
func (ch *Channel) deliverNext(rounds int) bool {
	p := ch.link.peer
	if p.shortcut == nil || p.state != greeted {
		return false
	}
	record, ask := p.shortcut.Next()
	if record == nil && ask {
		record = p.lookOut(rounds, 0)
	}
	if record != nil {
		p.Deliver(record)
	}
	return record != nil
}

// wait returns once something has happened to ch, or with ctx's error.
func (ch *Channel) wait(ctx context.Context) error {
	e := ch.engine
	e.beginCall()
	w := e.newWaiter()
	w.remaining = 1
	ch.waiters = append(ch.waiters, w)
	err := e.await(ctx, w)
	if err != nil {
		ch.waiters = slices.DeleteFunc(ch.waiters, func(other *waiter) bool { return other == w })
		err = canceled(err)
	}
	e.spareWaiters.Put(w)
	e.endCall()
	e.leaveSends()
	return err
}

func (ch *Channel) wake() {
	if ch.stirred = true; len(ch.waiters) > 0 {
		ch.notifyWaiters()
	}
}

func (ch *Channel) notifyWaiters() {
	for _, w := range ch.waiters {
		ch.engine.notify(w)
	}
	ch.waiters = ch.waiters[:0]
}
