package conformance

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
)

func TestRule05CancellingHasOneOutcome(t *testing.T) { check(t, cancelCases) }

var cancelCases = []testCase{
	{name: "the message stays for the next receive", run: cancelledReceiveLeavesMessage},
	{name: "later receives move up", traits: eachProtocol, run: laterReceivesMoveUp},
	{name: "a blocking call wraps its context's error", run: blockingCallsWrapContext},
	{name: "an unmatched send is never received", run: cancelUnmatchedSend},
	{name: "a buffered send has already succeeded", traits: smallOnly, run: cancelBufferedSend},
	{name: "a finished transfer ends as usual", run: cancelAfterTransfer},
	{name: "a send to oneself", ranks: 1, traits: smallOnly, run: cancelSendToSelf},
	{name: "Cancel is safe beside Wait", run: cancelBesideWait},
	{name: "a receive's cancel races with the match", run: receiveCancelRaces},
	{name: "a send's cancel races with the match", run: sendCancelRaces},
	{name: "Sendrecv's halves are cancelled separately", run: sendrecvHalves},
	{name: "Wait is prompt while the peer is stopped", traits: stops, run: waitIsPrompt},
}

func cancelledReceiveLeavesMessage(t *rank, c *engine.Comm) {
	for _, size := range bothKinds {
		for _, p := range patternsFor(0) {
			if c.Rank() == 0 {
				t.hear(1)
				t.send(c, 1, 0, size)
				continue
			}
			cancelled := post(c, p.source, p.tag, size)
			t.cancel("an unmatched receive", cancelled.Request)
			t.signal(0)
			t.recv(c, 0, 0, size)
			equal(t, "the cancelled buffer is untouched", isBlank(cancelled.whole), true)
		}
	}
}

func laterReceivesMoveUp(t *rank, c *engine.Comm) {
	const count = 3
	t.exchange(c, 1-c.Rank(), small)
	for victim := range count {
		if c.Rank() == 0 {
			t.hear(1)
			for i := range count {
				t.send(c, 1, 0, large-i)
			}
			continue
		}
		receives := generate(count, func(int) posted { return post(c, 0, 0, large) })
		t.cancel("an unmatched receive", receives[victim].Request)
		receives = append(receives, post(c, 0, 0, large))
		t.signal(0)
		size := large
		for i, p := range receives {
			if i != victim {
				t.finish(p, message{0, 0, size})
				size--
			}
		}
		equal(t, "the cancelled buffer is untouched", isBlank(receives[victim].whole), true)
	}
}

func blockingCallsWrapContext(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	in := newGuarded(large)
	calls := []struct {
		name string
		call func(context.Context) error
	}{
		{"Recv", func(ctx context.Context) error { return errOf(engine.Recv(ctx, c, peer, 1, in.buf)) }},
		{"RecvGrow", func(ctx context.Context) error { return errOf2(engine.RecvGrow(ctx, c, peer, 1, in.buf, big)) }},
		{"Probe", func(ctx context.Context) error { return errOf(engine.Probe[byte](ctx, c, engine.AnySource, 1)) }},
		{"Ssend", func(ctx context.Context) error { return engine.Ssend(ctx, c, peer, 2, make([]byte, large)) }},
	}
	over, cancel := context.WithCancel(t.ctx)
	cancel()
	for _, call := range calls {
		t.fails(call.name, call.call(t.soon()), engine.ErrCanceled, context.DeadlineExceeded)
		t.fails(call.name, call.call(over), engine.ErrCanceled, context.Canceled)
	}
	t.meet()
	sent := isend(c, peer, 1, large)
	t.recvAs(c, peer, engine.AnyTag, message{peer, 1, large})
	t.wait(sent)
	equal(t, "the cancelled buffer is untouched", isBlank(in.whole), true)
}

func cancelUnmatchedSend(t *rank, c *engine.Comm) {
	for _, size := range []int{0, small, medium, large} {
		for _, seen := range []bool{false, true} {
			if c.Rank() == 1 {
				if seen {
					t.probe(c, message{0, 1, size})
					t.signal(0)
				}
				t.hear(0)
				t.recvAs(c, 0, engine.AnyTag, message{0, 0, large})
				t.recvAs(c, 0, engine.AnyTag, message{0, 1, large + 1})
				continue
			}
			before, cancelled := isend(c, 1, 0, large), issend(c, 1, 1, size)
			if seen {
				t.hear(1)
			}
			after := isend(c, 1, 1, large+1)
			t.cancel("an unmatched send", cancelled)
			t.signal(1)
			t.wait(before, after)
		}
	}
}

func cancelBufferedSend(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	t.exchange(c, peer, small)
	sent := isend(c, peer, 0, buffered)
	sent.Cancel()
	t.wait(sent)
	t.meet()
	t.recv(c, peer, 0, buffered)
}

func cancelAfterTransfer(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	for _, size := range bothKinds {
		p, sent := post(c, peer, 0, size), issend(c, peer, 0, size)
		t.await(p.Done())
		t.meet()
		p.Cancel()
		sent.Cancel()
		t.finish(p, message{peer, 0, size})
		t.wait(sent)
	}
}

func cancelSendToSelf(t *rank, c *engine.Comm) {
	for _, size := range bothKinds {
		t.cancel("an unmatched send", issend(c, 0, 0, size))
		t.nothingWaits(c)
	}
}

func cancelBesideWait(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	for _, r := range []engine.Request{post(c, peer, 1, large).Request, issend(c, peer, 2, large)} {
		t.concurrently(3, func(i int) {
			if i == 0 {
				t.fails("Wait", errOf(r.Wait(t.ctx)), engine.ErrCanceled)
				return
			}
			pause()
			r.Cancel()
		})
	}
}

// dither spins for up to some tens of microseconds, which a sleep would overshoot.
func dither(random *rand.Rand) {
	delay := time.Duration(random.IntN(1 << random.IntN(18)))
	for start := time.Now(); time.Since(start) < delay; {
		continue
	}
}

func raceSize(round int) int { return []int{small, medium, large}[round%3] + round }

func receiveCancelRaces(t *rank, c *engine.Comm) {
	random := rand.New(rand.NewPCG(*seed, uint64(c.Rank())))
	var ended []guarded
	for round := range scaled(60) {
		m := message{0, 0, raceSize(round)}
		out, in := m.bytes(), newGuarded(m.size)
		t.exchange(c, 1-c.Rank(), 0)
		if c.Rank() == 0 {
			dither(random)
			t.ok(engine.Send(t.ctx, c, 1, 0, out))
			continue
		}
		r := engine.Irecv(c, 0, 0, in.buf)
		dither(random)
		r.Cancel()
		if status, err := r.Wait(t.ctx); errors.Is(err, engine.ErrCanceled) {
			t.recv(c, 0, 0, m.size)
		} else {
			t.received(in, status, err, m)
			blank(in.buf)
		}
		ended = append(ended, in)
	}
	t.exchange(c, 1-c.Rank(), large)
	for _, g := range ended {
		equal(t, "the buffer is untouched", isBlank(g.whole), true)
	}
}

func sendCancelRaces(t *rank, c *engine.Comm) {
	const instead = 1 // the size of a message that replaces a cancelled one
	random := rand.New(rand.NewPCG(*seed, uint64(c.Rank())))
	for round := range scaled(60) {
		m := message{0, 0, raceSize(round)}
		out, in := m.bytes(), newGuarded(m.size)
		t.exchange(c, 1-c.Rank(), 0)
		if c.Rank() == 1 {
			dither(random)
			status, err := engine.Recv(t.ctx, c, 0, 0, in.buf)
			t.received(in, status, err, message{0, 0, t.hear(0)})
			continue
		}
		start := engine.Isend[byte]
		if round%2 == 0 {
			start = engine.Issend[byte]
		}
		r := start(c, 1, 0, out)
		dither(random)
		r.Cancel()
		_, err := r.Wait(t.ctx)
		blank(out)
		if errors.Is(err, engine.ErrCanceled) {
			t.send(c, 1, 0, instead)
			t.tell(1, instead)
		} else {
			t.ok(err)
			t.tell(1, m.size)
		}
	}
	t.exchange(c, 1-c.Rank(), small)
	t.nothingWaits(c)
}

var (
	namesSend    = regexp.MustCompile(`(?i)\bsend(ing)?\b`)
	namesReceive = regexp.MustCompile(`(?i)\b(recv|receive|receiving)\b`)
)

func sendrecvHalves(t *rank, c *engine.Comm) {
	m := message{0, 1, large}
	if c.Rank() == 1 {
		t.recv(c, 0, m.tag, m.size)
		t.signal(0)
		t.hear(0)
		t.ssend(c, 0, 2, large)
		t.signal(0)
		if t.hear(0) == 1 {
			t.recv(c, 0, m.tag, m.size)
		}
		t.exchange(c, 0, small)
		t.nothingWaits(c)
		return
	}
	in := newGuarded(large)
	// Each Sendrecv is cancelled once rank 1 has served one half.
	halfServed := func() error {
		ctx, cancel := context.WithCancel(t.ctx)
		defer t.background(func() {
			defer cancel()
			t.hear(1)
		})()
		return errOf(engine.Sendrecv(ctx, c, 1, m.tag, m.bytes(), 1, 2, in.buf))
	}
	err := halfServed()
	t.fails("the receiving half", err, engine.ErrCanceled, context.Canceled)
	if !namesReceive.MatchString(err.Error()) {
		t.Errorf("%q does not say that the receive failed", err)
	}
	t.signal(1)

	err = halfServed()
	t.ok(in.holds(message{1, 2, large}))
	if err == nil { // The send was buffered.
		t.tell(1, 1)
	} else {
		t.fails("the sending half", err, engine.ErrCanceled, context.Canceled)
		if !namesSend.MatchString(err.Error()) || namesReceive.MatchString(err.Error()) {
			t.Errorf("%q does not say that only the send failed", err)
		}
		t.tell(1, 0)
	}
	t.exchange(c, 1, small)
}

func waitIsPrompt(t *rank, c *engine.Comm) {
	t.exchange(c, 1-c.Rank(), large)
	if c.Rank() == 1 {
		t.tell(0, os.Getpid())
		t.hear(0)
		sent := isend(c, 0, 1, large)
		t.recvAs(c, 0, engine.AnyTag, message{0, 3, small})
		t.wait(sent)
		return
	}
	resume := t.freeze(t.hear(1))
	defer resume()
	p := post(c, 1, 1, large)
	var delayed []engine.Request
	for _, r := range []engine.Request{p.Request, issend(c, 1, 2, large)} {
		r.Cancel()
		if _, err := r.Wait(t.soon()); !errors.Is(err, engine.ErrCanceled) {
			t.fails("Wait", err, context.DeadlineExceeded)
			delayed = append(delayed, r)
		}
	}
	resume()
	for _, r := range delayed {
		t.fails("a delayed cancel", errOf(r.Wait(t.ctx)), engine.ErrCanceled)
	}
	t.signal(1)
	t.send(c, 1, 3, small)
	t.recv(c, 1, 1, large)
	equal(t, "the cancelled buffer is untouched", isBlank(p.whole), true)
}
