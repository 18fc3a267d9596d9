package conformance

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestRule11Close(t *testing.T) { check(t, closeCases) }

var closeCases = []testCase{
	{name: "a communicator's calls fail, and its parent's go on", run: closeDuplicate},
	{name: "a communicator's completed sends arrive", run: closeDuplicateAfterSends},
	{name: "the world's calls fail, and to peers the rank is gone", traits: ownWorld, run: closeWorld},
	{name: "completed sends outlive the process", traits: kills, dies: []int{0}, run: closeHandsOver},
	{name: "completed sends outlive a process that never closes", traits: kills, dies: []int{0}, only: onOneHost, run: exitAfterSends},
	{name: "they do so though the receiver is stopped", traits: stops, dies: []int{0}, only: onOneHost, run: exitBesideStopped},
	{name: "a completed send that is lost is an error, for a wildcard too", ranks: 3, traits: stops, dies: []int{0},
		only: func(cfg config) bool { return cfg == config{"tcp", hybrid} }, run: lossIsAnError},
	{name: "both close with messages unreceived", traits: ownWorld, run: closeWithUnreceived},
	{name: "during transfers", traits: ownWorld, run: closeDuringTransfers},
	{name: "it says so if it drops a send", traits: stops, run: closeGivesUp},
	{name: "leaving fails AnySource only when nobody remains", ranks: 3, traits: ownWorld | smallOnly, run: closeAndAnySource},
	{name: "it unmaps shared memory", traits: ownWorld | ownProcess | smallOnly, run: closeUnmaps},
}

// closeWithPendingCalls has rank 0 close c while both ranks have calls pending on it.
func (t *rank) closeWithPendingCalls(c *engine.Comm) {
	peer := 1 - c.Rank()
	t.exchange(c, peer, large)
	p := post(c, peer, 1, large)
	requests := []engine.Request{p.Request, post(c, engine.AnySource, 2, small).Request, issend(c, peer, 3, small), issend(c, peer, 4, large)}
	var blocked [2]error
	joinRecv := t.background(func() { blocked[0] = errOf(engine.Recv(t.ctx, c, peer, 5, make([]byte, large))) })
	joinProbe := t.background(func() { blocked[1] = errOf(engine.Probe[byte](t.ctx, c, peer, 6)) })
	pause()
	t.meet()

	if c.Rank() == 0 {
		t.concurrently(2, func(int) { t.ok(c.Close(t.ctx)) })
		t.ok(c.Close(t.ctx))
		t.signal(1)
	} else {
		t.hear(0) // Close is local: this rank makes no call meanwhile.
	}
	joinRecv()
	joinProbe()
	errs := blocked[:]
	for _, r := range requests {
		errs = append(errs, errOf(r.Wait(t.ctx)))
	}
	for _, err := range errs {
		if c.Rank() == 0 {
			t.fails("a pending call", err, engine.ErrClosed)
		} else {
			t.lost("a pending call", err, 0, true)
		}
	}
	if c.Rank() == 0 {
		t.callsAreClosed(c)
	} else {
		t.callsFail(c, 0, true)
		t.collectivesFail(c)
	}
	equal(t, "the buffer is untouched", isBlank(p.whole), true)
}

func (t *rank) callsAreClosed(c *engine.Comm) {
	t.Helper()
	for _, peer := range []int{0, 1} {
		for _, call := range t.pointToPointCalls(c, peer, 0) {
			t.fails(call.name, call.run(), engine.ErrClosed)
		}
	}
	for _, call := range t.collectiveCalls(c) {
		t.fails(call.name, call.run(), engine.ErrClosed)
	}
	t.fails("Alloc", errOf(engine.Alloc[byte](c, 1)), engine.ErrClosed)
}

func closeDuplicate(t *rank, c *engine.Comm) {
	t.ok((*engine.Comm)(nil).Close(t.ctx))
	peer := 1 - c.Rank()
	onParent := post(c, peer, 1, large)
	dup := t.dup(c)
	child := t.dup(dup)
	t.closeWithPendingCalls(dup)
	t.send(c, peer, 1, large)
	t.finish(onParent, message{peer, 1, large})
	t.sumRanks(c, 1)
	t.sumRanks(child, 1)
}

// sendWhatCompletes sends what needs no receive, and returns the sizes of that.
func (t *rank) sendWhatCompletes(c *engine.Comm, dst int) (sizes []int) {
	t.Helper()
	for i := range budget / 2 {
		t.send(c, dst, len(sizes), buffered-i)
		sizes = append(sizes, buffered-i)
	}
	for _, size := range []int{medium, large, big} {
		err := engine.Send(t.soon(), c, dst, len(sizes), message{c.Rank(), len(sizes), size}.bytes())
		if !errors.Is(err, engine.ErrCanceled) {
			t.ok(err)
			sizes = append(sizes, size)
		}
	}
	return sizes
}

// sendAndClose has rank 0 close c after its sends, and tells rank 1 their sizes.
func (t *rank) sendAndClose(c *engine.Comm) (sizes []int) {
	t.Helper()
	if c.Rank() == 1 {
		return generate(t.hear(0), func(int) int { return t.hear(0) })
	}
	sizes = t.sendWhatCompletes(c, 1)
	t.ok(c.Close(t.ctx))
	t.tell(1, len(sizes))
	for _, size := range sizes {
		t.tell(1, size)
	}
	return sizes
}

func (t *rank) recvFromClosed(c *engine.Comm, sizes []int) {
	t.Helper()
	t.lost("a message never sent", errOf(engine.Recv[byte](t.ctx, c, 0, len(sizes), nil)), 0, true)
	for tag, size := range sizes {
		t.recvAs(c, patternsFor(tag)[tag%4].source, engine.AnyTag, message{0, tag, size})
	}
	t.callsFail(c, 0, true)
}

func closeDuplicateAfterSends(t *rank, c *engine.Comm) {
	dup := t.dup(c)
	if sizes := t.sendAndClose(dup); c.Rank() == 1 {
		t.recvFromClosed(dup, sizes)
	}
}

func closeWorld(t *rank, c *engine.Comm) {
	dup := t.dup(c)
	onDup := post(dup, 1-c.Rank(), 0, large)
	t.closeWithPendingCalls(c)
	if _, err := onDup.Wait(t.ctx); c.Rank() == 0 {
		t.fails("a receive in another communicator", err, engine.ErrClosed)
		t.callsAreClosed(dup)
	} else {
		t.lost("a receive in another communicator", err, 0, true)
	}
	t.ok(dup.Close(t.ctx))
}

func closeHandsOver(t *rank, c *engine.Comm) {
	sizes := t.sendAndClose(c)
	if c.Rank() == 0 {
		t.die()
	}
	t.awaitDeath()
	t.recvFromClosed(c, sizes)
}

func closeWithUnreceived(t *rank, c *engine.Comm) {
	t.sendWhatCompletes(c, 1-c.Rank())
	t.meet()
	t.ok(c.Close(t.ctx))
}

func closeDuringTransfers(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	m := message{peer, 0, big}
	out, in := message{c.Rank(), 0, big}.bytes(), newGuarded(big)
	t.exchange(c, peer, small)
	var errs [2]error
	t.concurrently(3, func(i int) {
		switch {
		case i == 0:
			for errs[0] == nil {
				errs[0] = engine.Send(t.ctx, c, peer, 0, out)
			}
			blank(out)
		case i == 1:
			for errs[1] == nil {
				if _, errs[1] = engine.Recv(t.ctx, c, peer, 0, blank(in.buf)); errs[1] == nil {
					t.ok(in.holds(m))
				}
			}
			blank(in.buf)
		case c.Rank() == 0:
			pause()
			t.ok(c.Close(t.ctx))
		}
	})
	for _, err := range errs {
		if c.Rank() == 0 {
			t.fails("a transfer", err, engine.ErrClosed)
		} else {
			t.lost("a transfer", err, 0, true)
		}
	}
	t.meet()
	pause()
	equal(t, "the buffer is untouched after its call failed", isBlank(in.whole), true)
}

// closeGivesUp closes while the receiver is stopped. A nil error is a promise.
func closeGivesUp(t *rank, c *engine.Comm) {
	t.exchange(c, 1-c.Rank(), large)
	if c.Rank() == 1 {
		t.tell(0, os.Getpid())
		sizes := generate(t.hear(0), func(int) int { return t.hear(0) })
		for tag, size := range sizes {
			t.recv(c, 0, tag, size)
		}
		return
	}
	resume := t.freeze(t.hear(1))
	defer resume()
	var sizes []int
	for _, size := range []int{small, buffered, medium, large} {
		if _, err := isend(c, 1, len(sizes), size).Wait(t.soon()); errors.Is(err, context.DeadlineExceeded) {
			break
		}
		sizes = append(sizes, size)
	}
	if err := c.Close(t.soon()); err != nil {
		t.fails("Close", err, context.DeadlineExceeded)
		sizes = nil
	}
	resume()
	t.tell(1, len(sizes))
	for _, size := range sizes {
		t.tell(1, size)
	}
}

func closeAndAnySource(t *rank, c *engine.Comm) {
	if c.Rank() != 0 {
		t.hear(0)
		if c.Rank() == 2 {
			t.send(c, 0, 0, large)
			t.hear(0)
		}
		t.ok(c.Close(t.ctx))
		return
	}
	p := post(c, engine.AnySource, 0, large)
	t.signal(1)
	t.lost("a receive that names it", errOf(engine.Recv[byte](t.ctx, c, 1, 0, nil)), 1, true)
	t.pending("a wildcard", p.Request)
	t.signal(2)
	t.finish(p, message{2, 0, large})

	p = post(c, engine.AnySource, 0, large)
	t.signal(2)
	t.lost("a wildcard, once the last rank leaves", errOf(p.Wait(t.ctx)), 2, true)
	t.nobodyIsLeft(c)
}

func closeUnmaps(t *rank, c *engine.Comm) {
	for _, size := range everySize() {
		t.exchange(c, 1-c.Rank(), size)
	}
	t.meet()
	t.ok(c.Close(t.ctx))
	maps, err := os.ReadFile("/proc/self/maps")
	t.ok(err)
	for line := range bytes.Lines(maps) {
		if bytes.Contains(line, []byte("memfd:")) || bytes.Contains(line, []byte("uverbs")) {
			t.Errorf("still mapped: %s", line)
		}
	}
}

func onOneHost(cfg config) bool { return cfg.transport == "shm" || cfg.transport == "tcp" }

// exitAfterSends sends more than a channel holds, and on shm whatever else completes with no receive.
func exitAfterSends(t *rank, c *engine.Comm) {
	count, size := 1000, buffered/2
	if c.Stats().Counters["connections.open"] > 0 {
		count = 180 // A connection has less credit than a rank of a small job.
	}
	if t.transport == "tcp" {
		count, size = budget, small // a socket keeps only what its peer's window has taken
	}
	if c.Rank() == 1 {
		var sizes []int
		if t.transport == "shm" {
			sizes = generate(t.hear(0), func(int) int { return t.hear(0) })
		}
		t.awaitDeath()
		for tag, size := range sizes {
			t.recv(c, 0, tag, size)
		}
		for range count {
			t.recv(c, 0, budget, size)
		}
		t.callsFail(c, 0, false)
		return
	}
	if t.transport == "shm" {
		sizes := t.sendWhatCompletes(c, 1)
		t.tell(1, len(sizes))
		for _, size := range sizes {
			t.tell(1, size)
		}
	}
	out := message{0, budget, size}.bytes()
	for range count {
		t.ok(engine.Send(t.ctx, c, 1, budget, out))
	}
	t.die()
}

// exitBesideStopped has a shell resume the receiver, once the sender's end has closed a pipe.
func exitBesideStopped(t *rank, c *engine.Comm) {
	count, size := budget, buffered
	if t.transport == "tcp" {
		count, size = 5, small
	}
	t.exchange(c, 1-c.Rank(), small)
	if c.Rank() == 1 {
		t.tell(0, os.Getpid())
		t.awaitDeath()
		for range count {
			t.recv(c, 0, 0, size)
		}
		return
	}
	pid := t.hear(1)
	waker := exec.Command("sh", "-c", `read _; kill -CONT "$0"`, strconv.Itoa(pid))
	pipe, err := waker.StdinPipe()
	t.ok(err)
	defer pipe.Close()
	t.ok(waker.Start())
	t.freeze(pid)
	for range count {
		t.send(c, 1, 0, size)
	}
	t.die()
}

// lossIsAnError loses a staged message, which over TCP stays with its sender until it is fetched.
func lossIsAnError(t *rank, c *engine.Comm) {
	switch c.Rank() {
	case 0:
		t.send(c, 1, 0, large)
		t.ssend(c, 1, 1, small)
		t.die()
	case 1:
		t.recv(c, 0, 1, small)
		t.lost("a message never sent", errOf(engine.Recv[byte](t.ctx, c, 0, 2, nil)), 0, false)
		t.lost("a wildcard", errOf(engine.Recv(t.ctx, c, engine.AnySource, 0, make([]byte, large))), 0, false)
		t.signal(2)
		t.recvAs(c, engine.AnySource, 0, message{2, 0, small})
	case 2:
		t.hear(1)
		t.ssend(c, 1, 0, small)
	}
}
