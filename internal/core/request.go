package core

import (
	"context"
	"errors"
	"fmt"

	"github.com/tryst/tryst/internal/core/errs"
)

// A Request is engine.Request.
type Request struct {
	op         *op
	generation uint64
}

// withoutComm stands for every request made with a nil Comm.
var withoutComm = new(op)

var errEnded = fmt.Errorf("%w: the request has already ended", errs.ErrInvalid)

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// engine returns the request's engine, or else its outcome.
func (r Request) engine() (*Engine, error) {
	switch r.op {
	case nil:
		return nil, nil
	case withoutComm:
		return nil, errs.ErrNilComm
	}
	return r.op.engine, nil
}

// The methods below need the lock.

func (r Request) ended() bool   { return r.generation != r.op.generation }
func (r Request) pending() bool { return !r.ended() && !r.op.done }

// end reports the outcome of a request that is not pending.
func (r Request) end() (Status, error) {
	if r.ended() {
		return Status{}, errEnded
	}
	return r.op.release()
}

// Wait is engine.Request.Wait.
func (r Request) Wait(ctx context.Context) (Status, error) {
	e, err := r.engine()
	if e == nil {
		return Status{}, err
	}
	e.sched.Lock()
	defer e.unlock()
	if r.pending() {
		r.op.watch()
	}
	if r.pending() {
		if err := e.awaitRequests(ctx, []Request{r}, 1); err != nil {
			return Status{}, err
		}
	}
	return r.end()
}

// Test is engine.Request.Test.
func (r Request) Test() (Status, bool, error) {
	e, err := r.engine()
	if e == nil {
		return Status{}, true, err
	}
	e.sched.Lock()
	defer e.unlock()
	if r.pending() {
		e.sched.BeginCall()
		if e.sites.Records() {
			start := e.now()
			e.Progress()
			r.op.site.Tested(r.op.done, start, e.now())
		} else {
			e.Progress()
		}
		if r.op.kind == collectiveOp {
			e.sched.YieldToHelpers()
		}
		e.sched.EndCall()
		if r.pending() {
			return Status{}, false, nil
		}
	}
	status, err := r.end()
	return status, true, err
}

// Cancel is engine.Request.Cancel.
func (r Request) Cancel() {
	if e, _ := r.engine(); e != nil {
		e.sched.Lock()
		defer e.unlock()
		if r.pending() {
			r.op.abort(errs.ErrCanceled)
		}
	}
}

// Done is engine.Request.Done.
func (r Request) Done() <-chan struct{} {
	e, _ := r.engine()
	if e == nil {
		return closedChannel
	}
	e.sched.Lock()
	defer e.unlock()
	if r.pending() && r.op.signal == nil && r.op.history == nil && r.op.kind != collectiveOp {
		e.sched.Glance(r.pending)
	}
	if !r.pending() {
		return closedChannel
	}
	e.sched.Watch(r.op.signal == nil)
	if r.op.signal == nil {
		r.op.signal = make(chan struct{})
		e.reviewStallsSoon()
	}
	return r.op.signal
}

// WaitAll is engine.WaitAll.
func WaitAll(ctx context.Context, requests []Request) error {
	var failures []error
	for first := 0; first < len(requests); {
		e, err := requests[first].engine()
		if e == nil {
			failures = appendFailure(failures, first, err)
			first++
			continue
		}
		// Requests of one engine, which nearly always means all, share one lock.
		e.sched.Lock()
		end := first
		for end < len(requests) && (requests[end].op == nil || requests[end].op.engine == e) {
			end++
		}
		for e.completeRequests(ctx, requests[first:end]); first < end; first++ {
			if r := requests[first]; r.op != nil && !r.ended() && r.op.plain() {
				e.recycle(r.op)
			} else if r.op != nil {
				_, err := r.end()
				failures = appendFailure(failures, first, err)
			}
		}
		e.unlock()
	}
	return errors.Join(failures...)
}

func appendFailure(failures []error, index int, err error) []error {
	if err == nil {
		return failures
	}
	return append(failures, fmt.Errorf("request %d: %w", index, err))
}

// WaitAny is engine.WaitAny.
func WaitAny(ctx context.Context, requests []Request) (int, Status, error) {
	var e *Engine
	for i, r := range requests {
		switch owner, err := r.engine(); {
		case err != nil:
			requests[i] = Request{}
			return i, Status{}, err
		case e == nil:
			e = owner
		case owner != nil && owner != e:
			return -1, Status{}, fmt.Errorf("%w: the requests belong to different ranks", errs.ErrInvalid)
		}
	}
	if e == nil {
		return -1, Status{}, nil
	}
	e.sched.Lock()
	defer e.unlock()
	for {
		for i, r := range requests {
			if r.op != nil && !r.pending() {
				requests[i] = Request{}
				status, err := r.end()
				return i, status, err
			}
		}
		if err := e.awaitRequests(ctx, requests, 1); err != nil {
			return -1, Status{}, err
		}
	}
}
