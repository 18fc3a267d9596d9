package conformance

import (
	"context"
	"errors"
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestRule04ARequestEndsOnce(t *testing.T) { check(t, requestCases) }

var requestCases = []testCase{
	{name: "an ended request is invalid", run: endedRequestIsInvalid},
	{name: "an ended request cannot reach a newer one", traits: smallOnly, run: staleRequestIsHarmless},
	{name: "the zero Request has succeeded", ranks: 1, traits: smallOnly, run: zeroRequest},
	{name: "Wait and WaitAny leave requests pending when the context ends", run: waitLeavesPending},
	{name: "WaitAny reports and zeroes each entry", run: waitAnyReportsEach},
	{name: "WaitAll cancels when the context ends", run: waitAllCancels},
	{name: "WaitAll ends every request and joins their errors", run: waitAllJoinsErrors},
	{name: "Done closes without ending the request", run: doneCloses},
}

// endings lists the calls that end a request.
func (t *rank) endings() []func(engine.Request) error {
	return []func(engine.Request) error{
		func(r engine.Request) error { return errOf(r.Wait(t.ctx)) },
		func(r engine.Request) error { return engine.WaitAll(t.ctx, r) },
		func(r engine.Request) error { return errOf2(engine.WaitAny(t.ctx, []engine.Request{r})) },
		func(r engine.Request) (err error) {
			t.eventually("Test reports an outcome", func() (done bool) {
				_, done, err = r.Test()
				return done || err != nil
			})
			return err
		},
	}
}

func (t *rank) ended(r engine.Request) {
	t.Helper()
	for _, end := range t.endings() {
		t.fails("using an ended request", end(r), engine.ErrInvalid)
	}
}

func endedRequestIsInvalid(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	for _, size := range bothKinds {
		for _, end := range t.endings() {
			p := post(c, peer, 0, size)
			for _, r := range []engine.Request{isend(c, peer, 0, size), p.Request} {
				t.ok(end(r))
				t.ended(r)
			}
			t.ok(p.holds(message{peer, 0, size}))

			p = post(c, peer, 1, size)
			p.Cancel()
			t.fails("a cancelled receive", end(p.Request), engine.ErrCanceled)
			t.ended(p.Request)
		}
	}
}

func staleRequestIsHarmless(t *rank, c *engine.Comm) {
	const count = 20
	peer := 1 - c.Rank()
	var stale []engine.Request
	for range count {
		stale = append(stale, post(c, peer, 0, small).Request, isend(c, peer, 0, small))
	}
	t.wait(stale...)
	fresh := generate(2*count, func(int) posted { return post(c, peer, 1, small) })
	for _, r := range stale {
		r.Cancel()
		t.ended(r)
	}
	for _, p := range fresh {
		t.send(c, peer, 1, small)
		t.finish(p, message{peer, 1, small})
	}
}

func zeroRequest(t *rank, _ *engine.Comm) {
	var zero engine.Request
	for range 2 {
		zero.Cancel()
		t.await(zero.Done())
		t.ok(errOf(zero.Wait(t.ctx)))
		_, done, err := zero.Test()
		t.ok(err)
		equal(t, "done", done, true)
		t.wait(zero, zero)
	}
	t.wait()
	for _, requests := range [][]engine.Request{nil, {zero, zero}} {
		index, _, err := engine.WaitAny(t.ctx, requests)
		t.ok(err)
		equal(t, "WaitAny's index", index, -1)
	}
}

func (t *rank) await(done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-t.ctx.Done():
		t.Fatal("gave up waiting for Done")
	}
}

func waitLeavesPending(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	over, cancel := context.WithCancel(t.ctx)
	cancel()
	for _, size := range bothKinds {
		p, sent := post(c, peer, 1, size), issend(c, peer, 2, size)
		requests := []engine.Request{p.Request, sent}
		for _, err := range []error{errOf(p.Wait(t.soon())), errOf(sent.Wait(t.soon())), errOf2(engine.WaitAny(t.soon(), requests))} {
			t.fails("waiting past a deadline", err, context.DeadlineExceeded)
			equal(t, "the error claims a cancellation", errors.Is(err, engine.ErrCanceled), false)
		}
		t.fails("Wait", errOf(p.Wait(over)), context.Canceled)
		t.fails("WaitAny", errOf2(engine.WaitAny(over, requests)), context.Canceled)
		t.pending("the receive", requests[0])
		t.pending("the send", requests[1])
		t.meet()
		t.send(c, peer, 1, size)
		t.recv(c, peer, 2, size)
		t.finish(p, message{peer, 1, size})
		t.wait(sent)
	}
}

func waitAnyReportsEach(t *rank, c *engine.Comm) {
	sizes := []int{small, large, medium, large}
	order := []int{2, 0, 3, 1}
	if c.Rank() == 0 {
		for _, tag := range order {
			t.hear(1)
			t.send(c, 1, tag, sizes[tag])
		}
		return
	}
	const capacity = large - 1 // An error is an outcome too.
	receives := generate(len(sizes), func(tag int) posted { return post(c, 0, tag, capacity) })
	requests := generate(len(sizes), func(tag int) engine.Request { return receives[tag].Request })
	for _, tag := range order {
		t.signal(0)
		index, status, err := engine.WaitAny(t.ctx, requests)
		equal(t, "index", index, tag)
		t.received(receives[tag].guarded, status, err, message{0, tag, sizes[tag]})
		equal(t, "the entry is zeroed", requests[tag] == engine.Request{}, true)
	}
	index, _, err := engine.WaitAny(t.ctx, requests)
	t.ok(err)
	equal(t, "index once all are zero", index, -1)
}

func waitAllCancels(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	for _, size := range bothKinds {
		matched, unmatched := post(c, peer, 1, size), post(c, peer, 2, size)
		t.send(c, peer, 1, size)
		t.await(matched.Done())
		requests := []engine.Request{unmatched.Request, matched.Request, issend(c, peer, 3, size)}
		t.fails("WaitAll", engine.WaitAll(t.soon(), requests...), engine.ErrCanceled, context.DeadlineExceeded)
		for _, r := range requests {
			t.ended(r)
		}
		t.ok(matched.holds(message{peer, 1, size}))
		t.meet()
		sent := isend(c, peer, 2, size)
		t.recvAs(c, peer, engine.AnyTag, message{peer, 2, size})
		t.wait(sent)
		equal(t, "the cancelled buffer is untouched", isBlank(unmatched.whole), true)
		t.meet()
	}
}

func waitAllJoinsErrors(t *rank, c *engine.Comm) {
	if c.Rank() == 0 {
		t.send(c, 1, 1, large)
		t.send(c, 1, 2, 3)
		pause()
		t.send(c, 1, 3, large)
		return
	}
	last := post(c, 0, 3, large)
	requests := []engine.Request{
		isend(c, c.Size(), 0, small), post(c, 0, 1, medium).Request, {}, engine.Irecv(c, 0, 2, make([]int32, 4)), last.Request,
	}
	t.fails("WaitAll", engine.WaitAll(t.ctx, requests...), engine.ErrInvalid, engine.ErrTruncated, engine.ErrMismatch)
	t.ok(last.holds(message{0, 3, large}))
	t.ended(last.Request)
}

func doneCloses(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	for _, size := range bothKinds {
		p := post(c, peer, 0, size)
		early := p.Done()
		select {
		case <-early:
			t.Fatal("Done is closed before the message was sent")
		default:
		}
		t.meet()
		sent := isend(c, peer, 0, size)
		t.await(early)
		t.await(p.Done())
		t.await(sent.Done())
		status, done, err := p.Test()
		equal(t, "done", done, true)
		t.received(p.guarded, status, err, message{peer, 0, size})
		t.wait(sent)

		p = post(c, peer, 1, size)
		early = p.Done()
		p.Cancel()
		t.await(early)
		t.fails("a cancelled receive", errOf(p.Wait(t.ctx)), engine.ErrCanceled)
	}
}
