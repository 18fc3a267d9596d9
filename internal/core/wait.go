package core

import (
	"context"
	"slices"

	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/sys/cpu"
)

// Of the goroutines that wait, one at most is the driver, which spins on
// progress; the others park. While any is parked, progress is in the hands of the
// driver, of a waiter that has been woken, or else of the background goroutine.
type waitState struct {
	driver   *waiter
	parked   list.List[*waiter]
	waking   int // woken, and yet to run
	watchers int // pending requests with a Done channel
	pace     pace
	turnState
	// milestone is a wait for a condition, rather than for requests.
	milestone struct {
		reached func() bool
		waiter  *waiter
	}
}

// A waiter is a goroutine inside a blocking call.
type waiter struct {
	node      list.Node[*waiter]
	wake      chan struct{}
	remaining int // ops that it still waits for
	spare     int // ops that it has enlisted with and can do without
	turns     int // times that it was woken only to drive
}

// maxTurns keeps a goroutine that waits for long from being woken each time
// another leaves; the background goroutine covers for it instead.
const maxTurns = 4

// all, as a number of requests to wait for, means those that are pending.
const all = -1

func (e *Engine) newWaiter() *waiter {
	w := e.spareWaiters.Get()
	if w.wake == nil {
		w.node.Value, w.wake = w, make(chan struct{}, 1)
	}
	w.remaining, w.spare, w.turns = 0, 0, 0
	return w
}

// enlist makes w wait for o, which is pending.
func (w *waiter) enlist(o *op) {
	w.remaining++
	o.waiters = append(o.waiters, w)
	if o.history != nil {
		o.attended()
		if o.sending != nil {
			o.sending.blocks()
		}
	}
}

// complete waits for the ops of a blocking call, aborting them if ctx ends.
func (e *Engine) complete(ctx context.Context, ops ...*op) {
	e.beginCall()
	w := e.newWaiter()
	for _, o := range ops {
		if !o.done {
			w.enlist(o)
		}
	}
	if err := e.await(ctx, w); err != nil {
		for _, o := range ops {
			o.abort(canceled(err))
		}
		_ = e.await(context.Background(), w) // which cannot end
	}
	e.spareWaiters.Put(w)
	e.endCall()
}

// completeRequests is complete for requests.
func (e *Engine) completeRequests(ctx context.Context, requests []Request) {
	for _, r := range requests {
		if r.op != nil && r.pending() {
			r.op.needed = true
		}
	}
	// Requests tend to finish in order, so waiting for the last usually covers the rest.
	// Long ones must all know that they are awaited.
	var err error
	for end := len(requests); end > 0 && err == nil; end-- {
		if r := requests[end-1]; r.op == nil || !r.pending() {
			continue
		}
		awaited := requests[end-1 : end]
		if e.timedOps > 0 || e.transfers > 0 || e.traces() {
			awaited = requests
		}
		err = e.awaitRequests(ctx, awaited, all)
	}
	if err != nil {
		cause := canceled(err)
		for _, r := range requests {
			if r.op != nil && r.pending() {
				r.op.abort(cause)
			}
		}
		_ = e.awaitRequests(context.Background(), requests, all) // which cannot end
	}
}

// awaitRequests waits until count of the pending requests are done, or ctx ends.
func (e *Engine) awaitRequests(ctx context.Context, requests []Request, count int) error {
	if e.traces() {
		start := e.beginWait(requests)
		err := e.awaitCount(ctx, requests, count)
		e.shareWait(requests, start)
		return err
	}
	return e.awaitCount(ctx, requests, count)
}

func (e *Engine) awaitCount(ctx context.Context, requests []Request, count int) error {
	e.beginCall()
	w := e.newWaiter()
	for _, r := range requests {
		if r.op != nil && r.pending() {
			w.enlist(r.op)
		}
	}
	enlisted := w.remaining
	if count != all {
		w.remaining, w.spare = count, enlisted-count
	}
	err := e.await(ctx, w)
	if err != nil || count != all && enlisted > count {
		for _, r := range requests {
			if r.op != nil && r.pending() {
				r.op.waiters = slices.DeleteFunc(r.op.waiters, func(other *waiter) bool { return other == w })
			}
		}
	}
	e.spareWaiters.Put(w)
	e.endCall()
	return err
}

// awaitMilestone waits until reached, which progress calls, returns true. It asks again
// after waking, since a link may have been handed over while the lock was free.
func (e *Engine) awaitMilestone(ctx context.Context, reached func() bool) (err error) {
	for err == nil && !reached() {
		w := e.newWaiter()
		w.remaining = 1
		e.milestone.reached, e.milestone.waiter = reached, w
		err = e.await(ctx, w)
		e.milestone.reached = nil
	}
	return err
}

// await returns nil once w has nothing left to wait for, or else ctx's error.
func (e *Engine) await(ctx context.Context, w *waiter) (err error) {
	e.circle(w)
	for w.remaining > 0 && err == nil {
		if e.driver == nil && e.waking == 0 {
			e.drive(ctx, w)
			if w.remaining <= 0 {
				break
			}
		}
		if err = ctx.Err(); err == nil {
			e.park(ctx, w)
		}
	}
	if e.parked.Len() > 0 {
		e.handOver()
	}
	return err
}

// drive spins on progress until w is served, another waiter is, ctx ends, or
// sleeping has become cheaper.
func (e *Engine) drive(ctx context.Context, w *waiter) {
	e.driver, e.hurried = w, false
	if e.listening {
		e.interrupt()
	}
	e.pace.reset()
	for round := 1; ; round++ {
		worked := e.progress()
		if w.remaining <= 0 || e.waking > 0 {
			break
		}
		if e.breathe(); w.remaining <= 0 {
			break
		}
		spin := true
		switch {
		case worked:
			e.pace.reset()
		case e.pace.due():
			spin = e.idle() && ctx.Err() == nil
		default:
			cpu.Relax()
		}
		if !spin || round%256 == 0 && ctx.Err() != nil {
			break
		}
	}
	e.driver = nil
}

func (e *Engine) park(ctx context.Context, w *waiter) {
	if e.flush(); w.remaining <= 0 {
		return // records to self have just been delivered
	}
	e.parked.Push(&w.node)
	e.reviewStallsSoon()
	if e.driver == nil && e.waking == 0 {
		e.hurry()
	}
	e.mu.Unlock()
	woken := e.machine.Await(w.wake, ctx.Done())
	e.lock()
	if w.node.Listed() {
		w.node.Remove()
		return
	}
	e.waking--
	e.woken()
	if !woken {
		<-w.wake
	}
}

// notify tells w that one of its ops is done.
func (e *Engine) notify(w *waiter) {
	if w.remaining--; w.remaining <= 0 && w.node.Listed() {
		e.unpark(w)
	}
}

func (e *Engine) unpark(w *waiter) {
	w.node.Remove()
	e.waking++
	w.wake <- struct{}{}
}

// handOver finds a driver for the parked waiters, if they have none.
func (e *Engine) handOver() {
	if e.driver != nil || e.waking > 0 {
		return
	}
	if w := e.parked.Last().Value; w.turns < maxTurns {
		w.turns++
		e.unpark(w)
	}
}

// wantsMore reports whether links should go on delivering. A lone waiter that
// has its message is better off leaving the next ones for their own receives.
func (e *Engine) wantsMore() bool {
	return e.driver == nil || e.driver.remaining > 0 || e.parked.Len() > 0
}
