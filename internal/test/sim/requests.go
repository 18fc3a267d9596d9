package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/core/errs"
)

// An actor is a thread of a program, with the requests that it has yet to end.
type actor struct {
	*rank
	requests []*pending
}

func (a *actor) isend(h half, sync bool) *pending {
	if sync {
		return a.request("Issend", syncSend, h, (*core.Comm).Issend)
	}
	return a.request("Isend", send, h, (*core.Comm).Isend)
}

func (a *actor) irecv(h half) *pending { return a.request("Irecv", receive, h, (*core.Comm).Irecv) }

func (a *actor) request(name string, kind callKind, h half, start func(*core.Comm, int, int, core.Buffer, core.Caller) core.Request) *pending {
	p := a.begin(name, kind, h)
	p.request = start(p.comm(), p.remote(), p.tag, p.bytes(), p.caller())
	a.requests = append(a.requests, p)
	return p
}

// cancel may be called from any thread of the rank, and after the request has ended.
func (r *rank) cancel(p *pending) {
	withdrawals := func() (n int) {
		for _, l := range r.process.links {
			n += l.withdrawals
		}
		return n
	}
	before := withdrawals()
	if p.ended == never {
		r.markCanceled(p)
	}
	p.request.Cancel()
	p.withdrawn = p.withdrawn || p.kind == receive && withdrawals() > before
}

func (a *actor) ended(p *pending, status *core.Status, err error) {
	a.end(p, status, err)
	a.requests = slices.DeleteFunc(a.requests, func(other *pending) bool { return other == p })
	if _, ended, err := p.request.Test(); !ended || !errors.Is(err, errs.ErrInvalid) {
		a.fail("%v was used again after its end, and gave %v", p.call, err)
	}
}

func (a *actor) test(p *pending) {
	if status, ended, err := p.request.Test(); ended {
		a.ended(p, &status, err)
	}
}

// gaveUp reports whether a wait has returned its context's error, and not the request's.
func gaveUp(err error) bool {
	return errors.Is(err, context.Canceled) && !errors.Is(err, errs.ErrCanceled)
}

// wait cancels the request if its context ends first.
func (a *actor) wait(p *pending, patience time.Duration) {
	var status core.Status
	var err error
	a.withContext(wait{calls: []*call{p.call}}, patience, func() {}, func(ctx context.Context) { status, err = p.request.Wait(ctx) })
	if gaveUp(err) {
		a.cancel(p)
	} else {
		a.ended(p, &status, err)
	}
}

// waitDone is wait by a select on Done.
func (a *actor) waitDone(p *pending, patience time.Duration) {
	done := false
	a.withContext(wait{calls: []*call{p.call}}, patience, func() {}, func(ctx context.Context) {
		done = a.process.Await(p.request.Done(), ctx.Done())
	})
	if !done {
		a.cancel(p)
	} else if a.test(p); slices.Contains(a.requests, p) {
		a.fail("%v is pending after Done", p.call)
	}
}

func requestsOf(parts []*pending) (requests []core.Request) {
	for _, p := range parts {
		requests = append(requests, p.request)
	}
	return requests
}

func (a *actor) waitAny(patience time.Duration) {
	var i int
	var status core.Status
	var err error
	a.withContext(wait{calls: callsOf(a.requests), one: true}, patience, func() {}, func(ctx context.Context) {
		i, status, err = core.WaitAny(ctx, requestsOf(a.requests))
	})
	if i < 0 {
		a.cancel(oneOf(a.scheduler, a.requests...))
	} else {
		a.ended(a.requests[i], &status, err)
	}
}

// waitAll gives no status, so it leaves out the receives that have no room to show a message in.
func (a *actor) waitAll(patience time.Duration) {
	parts := slices.DeleteFunc(slices.Clone(a.requests), func(p *pending) bool { return p.kind == receive && p.size == 0 })
	var err error
	a.blocking(patience, parts, func(ctx context.Context) { err = core.WaitAll(ctx, requestsOf(parts)) })
	for i, p := range parts {
		a.ended(p, nil, partOf(err, fmt.Sprintf("request %d:", i)))
	}
}

// attend waits for some of the requests, in any of the ways that there are.
func (a *actor) attend(patience time.Duration) {
	if len(a.requests) == 0 {
		return
	}
	switch p := oneOf(a.scheduler, a.requests...); a.random.IntN(8) {
	case 0:
		a.test(p)
	case 1:
		a.waitDone(p, patience)
	case 2, 3:
		a.waitAny(patience)
	case 4, 5:
		a.waitAll(patience)
	default:
		a.wait(p, patience)
	}
}

func (a *actor) attendAll() {
	for len(a.requests) > 0 {
		a.attend(0)
		a.process.pause(a.about(handOver))
	}
}
