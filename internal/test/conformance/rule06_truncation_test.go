package conformance

import (
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestRule06TooLongAMessageIsTruncated(t *testing.T) { check(t, truncationCases) }

var truncationCases = []testCase{
	{name: "it fills the buffer, with the true status", traits: eachProtocol, run: truncationFills},
	{name: "blocking calls agree, and the next message arrives", run: truncationWhileBlocked},
	{name: "into Alloc memory", run: truncationIntoAlloc},
	{name: "from oneself", ranks: 1, traits: smallOnly, run: truncationFromSelf},
	{name: "RecvGrow stops at its limit", run: recvGrowLimit},
	{name: "a length that is no multiple of the element", traits: unchecked, run: lengthMismatch},
}

func truncationFills(t *rank, c *engine.Comm) {
	for _, size := range []int{small, medium, large} {
		for _, capacity := range []int{0, 1, size / 2, size - 1} {
			for first := range 2 {
				room := capacity + 2*guardSize
				if c.Rank() == 0 {
					room = size
				}
				t.transfer(c, first, make([]byte, room), size)
			}
		}
	}
}

func truncationWhileBlocked(t *rank, c *engine.Comm) {
	for _, n := range []int{3, large / 8} {
		if c.Rank() == 0 {
			t.send(c, 1, 1, 8*n)
			t.ssend(c, 1, 2, 8*n)
			t.send(c, 1, 1, 8*n+1)
			continue
		}
		for _, tag := range []int{1, 2} {
			in := make([]uint64, n-1, n)
			status, err := engine.Recv(t.ctx, c, engine.AnySource, engine.AnyTag, in)
			t.fails("Recv", err, engine.ErrTruncated)
			equal(t, "status", status, engine.Status{Source: 0, Tag: tag, Count: n})
			t.ok(message{0, tag, 8 * n}.begins(engine.Bytes(in)))
			equal(t, "the element past the buffer", in[:n][n-1], 0)
		}
		t.recv(c, 0, 1, 8*n+1)
	}
}

func truncationIntoAlloc(t *rank, c *engine.Comm) {
	memory := t.alloc(c, large)
	for first := range 2 {
		t.transfer(c, first, memory, large) // The guards leave the receiver short.
	}
	t.ok(engine.Free(c, memory))
}

func truncationFromSelf(t *rank, c *engine.Comm) {
	for _, size := range bothKinds {
		early := post(c, 0, 0, size-1)
		t.send(c, 0, 0, size)
		t.finish(early, message{0, 0, size})
		sent := isend(c, 0, 0, size)
		t.finish(post(c, 0, 0, size-1), message{0, 0, size})
		t.wait(sent)
	}
}

func recvGrowLimit(t *rank, c *engine.Comm) {
	for _, size := range bothKinds {
		for _, length := range []int{0, 5, size - 1} {
			if c.Rank() == 0 {
				t.send(c, 1, 0, size)
				t.send(c, 1, 0, size+1)
				continue
			}
			m, limit := message{0, 0, size}, size-1
			got, status, err := engine.RecvGrow(t.ctx, c, 0, 0, make([]byte, length), limit)
			t.fails("RecvGrow", err, engine.ErrTruncated)
			equal(t, "status", status, m.status())
			if len(got) < length || len(got) > limit {
				t.Fatalf("RecvGrow of %d bytes, limited to %d, returned %d", length, limit, len(got))
			}
			t.ok(m.begins(got))
			t.recv(c, 0, 0, size+1)
		}
	}
}

func lengthMismatch(t *rank, c *engine.Comm) {
	in := make([]uint32, large)
	receives := []func() error{
		func() error { return errOf(engine.Recv(t.ctx, c, 0, 0, in)) },
		func() error { return errOf2(engine.RecvGrow[uint32](t.ctx, c, 0, 0, nil, large)) },
		func() error { return errOf(engine.Irecv(c, 0, 0, in).Wait(t.ctx)) },
	}
	for _, size := range []int{1, 6, medium, large} {
		for _, receive := range receives {
			if c.Rank() == 0 {
				t.send(c, 1, 0, size)
				t.ssend(c, 1, 0, small)
			} else {
				t.fails("receiving bytes as uint32", receive(), engine.ErrMismatch)
				t.recv(c, 0, 0, small)
			}
		}
	}
}
