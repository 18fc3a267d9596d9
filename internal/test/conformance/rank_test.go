package conformance

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
)

// A rank is one rank's test, with the steps and assertions that cases share.
type rank struct {
	*testing.T
	config
	ctx     context.Context // ends if the case hangs or another rank fails
	side    *sideChannel
	members []int // the world rank of each of the case's ranks
}

func (t *rank) ok(err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func (t *rank) fails(what string, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("%s: the error is %v, want %v", what, err, target)
		}
	}
}

// lost asserts that err reports peer as dead, or as having left by Close.
func (t *rank) lost(what string, err error, peer int, exited bool) {
	t.Helper()
	got, ok := errors.AsType[*engine.PeerError](err)
	if !ok {
		t.Fatalf("%s: the error is %v, want a *PeerError", what, err)
	}
	if got.Rank != peer || got.Exited != exited {
		t.Fatalf("%s: got Rank %d, Exited %t (%v), want %d, %t", what, got.Rank, got.Exited, err, peer, exited)
	}
}

func equal[T comparable](t *rank, what string, got, want T) {
	if got != want {
		t.Helper()
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func errOf2[T, U any](_ T, _ U, err error) error { return err }

// moment is long enough for the engine to act, most of the time. It makes a wrong
// outcome likely to show; no right outcome depends on it.
func moment() time.Duration {
	if *verbs {
		return 20 * time.Millisecond
	}
	return 3 * time.Millisecond
}

func pause() { time.Sleep(moment()) }

// soon returns a context that ends in a moment.
func (t *rank) soon() context.Context {
	ctx, cancel := context.WithTimeout(t.ctx, moment())
	t.Cleanup(cancel)
	return ctx
}

func (t *rank) eventually(what string, condition func() bool) {
	t.Helper()
	for !condition() {
		if t.ctx.Err() != nil {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(moment() / 30)
	}
}

// background runs f in a goroutine, until join.
func (t *rank) background(f func()) (join func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	t.Cleanup(func() { <-done })
	return func() {
		<-done
		if t.Failed() {
			t.FailNow()
		}
	}
}

func (t *rank) concurrently(n int, f func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { f(i) })
	}
	group.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

// inTurn lets rank first do its step before the other of two ranks does.
func (t *rank) inTurn(c *engine.Comm, first int, step func()) {
	t.Helper()
	if c.Rank() == first {
		step()
		t.signal(1 - first)
	} else {
		t.hear(first)
		step()
	}
}

func (t *rank) dup(c *engine.Comm) *engine.Comm {
	t.Helper()
	dup, err := c.Dup(t.ctx)
	t.ok(err)
	return dup
}

func (t *rank) alloc(c *engine.Comm, size int) []byte {
	t.Helper()
	buf, err := engine.Alloc[byte](c, size)
	t.ok(err)
	return buf
}

func (t *rank) send(c *engine.Comm, dst, tag, size int) {
	t.Helper()
	t.ok(engine.Send(t.ctx, c, dst, tag, message{c.Rank(), tag, size}.bytes()))
}

func (t *rank) ssend(c *engine.Comm, dst, tag, size int) {
	t.Helper()
	t.ok(engine.Ssend(t.ctx, c, dst, tag, message{c.Rank(), tag, size}.bytes()))
}

func isend(c *engine.Comm, dst, tag, size int) engine.Request {
	return engine.Isend(c, dst, tag, message{c.Rank(), tag, size}.bytes())
}

func issend(c *engine.Comm, dst, tag, size int) engine.Request {
	return engine.Issend(c, dst, tag, message{c.Rank(), tag, size}.bytes())
}

func (t *rank) wait(requests ...engine.Request) {
	t.Helper()
	t.ok(engine.WaitAll(t.ctx, requests...))
}

// recv receives, by name, what send sends.
func (t *rank) recv(c *engine.Comm, src, tag, size int) {
	t.Helper()
	t.recvAs(c, src, tag, message{src, tag, size})
}

func (t *rank) recvAs(c *engine.Comm, src, tag int, want message) {
	t.Helper()
	g := newGuarded(want.size)
	status, err := engine.Recv(t.ctx, c, src, tag, g.buf)
	t.received(g, status, err, want)
}

// received asserts the outcome of receiving want into g, truncated if it must be.
func (t *rank) received(g guarded, status engine.Status, err error, want message) {
	t.Helper()
	if want.size > len(g.buf) {
		t.fails("a receive into too short a buffer", err, engine.ErrTruncated)
	} else {
		t.ok(err)
	}
	equal(t, "status", status, want.status())
	t.ok(g.holds(want))
}

// A posted is a pending receive and its buffer.
type posted struct {
	engine.Request
	guarded
}

func post(c *engine.Comm, src, tag, capacity int) posted {
	g := newGuarded(capacity)
	return posted{engine.Irecv(c, src, tag, g.buf), g}
}

func (t *rank) finish(p posted, want message) {
	t.Helper()
	status, err := p.Wait(t.ctx)
	t.received(p.guarded, status, err, want)
}

func (t *rank) pending(what string, r engine.Request) {
	t.Helper()
	if _, done, err := r.Test(); done || err != nil {
		t.Fatalf("%s: Test gives %t, %v; want it pending", what, done, err)
	}
}

func (t *rank) cancel(what string, r engine.Request) {
	t.Helper()
	r.Cancel()
	t.fails(what, errOf(r.Wait(t.ctx)), engine.ErrCanceled)
}

func (t *rank) probe(c *engine.Comm, want message) {
	t.Helper()
	status, err := engine.Probe[byte](t.ctx, c, want.source, want.tag)
	t.ok(err)
	equal(t, "probed status", status, want.status())
}

func (t *rank) nothingWaits(c *engine.Comm) {
	t.Helper()
	if status, found, err := engine.Iprobe[byte](c, engine.AnySource, engine.AnyTag); found || err != nil {
		t.Fatalf("Iprobe gives %+v, %t, %v; want no message", status, found, err)
	}
}

// exchange swaps a message with peer, which also shows that the two are connected.
func (t *rank) exchange(c *engine.Comm, peer, size int) {
	t.Helper()
	const tag = 9999
	sent := isend(c, peer, tag, size)
	t.recv(c, peer, tag, size)
	t.wait(sent)
}

// transfer sends from rank 0 to rank 1, each with its own buffer, rank first
// starting first. The receiver's buffer includes the guards.
func (t *rank) transfer(c *engine.Comm, first int, memory []byte, size int) {
	t.Helper()
	m := message{0, 1, size}
	var p posted
	t.inTurn(c, first, func() {
		if c.Rank() == 0 {
			p.Request = engine.Isend(c, 1, m.tag, m.fill(memory[:size]))
		} else {
			p.guarded = guard(memory)
			p.Request = engine.Irecv(c, 0, m.tag, p.buf)
		}
	})
	if c.Rank() == 0 {
		t.wait(p.Request)
		t.ok(m.begins(memory[:size]))
	} else {
		t.finish(p, m)
	}
}
