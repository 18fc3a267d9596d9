package core

import (
	"context"
	"slices"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/sched"
)

// all, as a number of requests to wait for, means those that are pending.
const all = -1

// enlist makes w wait for o, which is pending and stays so.
func (o *op) enlist(w *sched.Waiter) {
	w.Remaining++
	o.waiters = append(o.waiters, w)
	if o.history != nil {
		o.engine.sched.BeginCall()
		o.attended()
		if o.sending != nil {
			o.sending.blocks()
		}
	}
}

// newWaiter begins a wait for ops.
func (e *Engine) newWaiter() *sched.Waiter {
	e.reviewStallsSoon()
	return e.sched.NewWaiter(0)
}

// complete waits for the ops of a blocking call, aborting them if ctx ends.
func (e *Engine) complete(ctx context.Context, ops ...*op) {
	w := e.newWaiter()
	for _, o := range ops {
		if !o.done {
			o.enlist(w)
		}
	}
	if err := e.sched.Await(ctx, w); err != nil {
		for _, o := range ops {
			o.abort(errs.Canceled(err))
		}
		_ = e.sched.Await(context.Background(), w) // That context cannot end.
	}
	e.sched.Release(w)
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
		if e.sched.Timing() || e.transfers > 0 || e.sites.Records() {
			awaited = requests
		} else if awaited[0].op.watch(); !awaited[0].pending() {
			continue
		}
		err = e.awaitRequests(ctx, awaited, all)
	}
	if err != nil {
		cause := errs.Canceled(err)
		for _, r := range requests {
			if r.op != nil && r.pending() {
				r.op.abort(cause)
			}
		}
		_ = e.awaitRequests(context.Background(), requests, all) // which cannot end
	}
}

// awaitRequests waits until count of the pending requests are done, or ctx ends.
func (e *Engine) awaitRequests(ctx context.Context, requests []Request, count int) (err error) {
	if !e.sites.Records() {
		return e.awaitCount(ctx, requests, count)
	}
	e.recordWait(requests, func() { err = e.awaitCount(ctx, requests, count) })
	return err
}

func (e *Engine) awaitCount(ctx context.Context, requests []Request, count int) error {
	w := e.newWaiter()
	for _, r := range requests {
		if r.op != nil && r.pending() {
			r.op.enlist(w)
		}
	}
	if count != all {
		w.Remaining, w.Spare = count, w.Remaining-count
	}
	err := e.sched.Await(ctx, w)
	if err != nil || w.Spare > 0 {
		for _, r := range requests {
			if r.op != nil && r.pending() {
				r.op.waiters = slices.DeleteFunc(r.op.waiters, func(other *sched.Waiter) bool { return other == w })
			}
		}
	}
	e.sched.Release(w)
	return err
}
