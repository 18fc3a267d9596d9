package netconn

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/tryst/tryst/internal/core"
)

type reader struct {
	deadline deadline
	ends     atomic.Int32 // It counts the end marks that have come.

	mu       sync.Mutex
	previous <-chan struct{} // Until it is closed, the messages are those of an earlier stream. It may be nil.
	buffer   *[bufferSize]byte
	rest     []byte // It is the unread part of buffer. If that is empty, request is filling the buffer.
	request  core.Request
}

func (c *conn) Read(b []byte) (n int, err error) {
	r := &c.in
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx := r.deadline.context()
	for err = ctx.Err(); err == nil && n == 0 && len(b) > 0; {
		if r.ends.Load() >= endOfBytes {
			return 0, io.EOF
		}
		n, err = c.receive(ctx, b)
	}
	return n, c.explain(ctx, "read", syscall.ECONNRESET, err)
}

// receive takes bytes of one message, or an end mark, into b, which is not empty. It needs the reader's lock.
func (c *conn) receive(ctx context.Context, b []byte) (int, error) {
	r := &c.in
	if r.previous != nil {
		select {
		case <-r.previous:
			r.previous = nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	if r.buffer == nil {
		status, err := c.comm.Probe(ctx, c.peer, c.tag, 0)
		b = b[:min(len(b), status.Count)]
		switch {
		case err != nil:
			return 0, err
		case c.comm.RecvSome(c.peer, c.tag, b):
			return r.count(len(b)), nil
		case status.Count > bufferSize:
			return 0, fmt.Errorf("a message of %d bytes is no part of a stream; both ends must use package netconn", status.Count)
		}
		r.buffer = buffers.Get().(*[bufferSize]byte)
		r.request = c.comm.Irecv(c.peer, c.tag, core.Buffer{Bytes: r.buffer[:status.Count]}, core.Caller{})
	}
	if len(r.rest) == 0 {
		status, err := r.request.Wait(ctx)
		if err != nil {
			if !stillPending(err) {
				r.dropBuffer()
			}
			return 0, err
		}
		r.rest = r.buffer[:r.count(status.Count)]
	}
	n := copy(b, r.rest)
	r.rest = r.rest[n:]
	if len(r.rest) == 0 {
		r.dropBuffer()
	}
	return n, nil
}

// count notes a message that has been received, and returns its length.
func (r *reader) count(length int) int {
	if length == 0 {
		r.ends.Add(1)
	}
	return length
}

func (r *reader) dropBuffer() {
	buffers.Put(r.buffer)
	r.buffer = nil
}

// lookForEnds takes the end marks that are next, for a writer whose program may not be reading.
func (c *conn) lookForEnds() {
	r := &c.in
	if !r.mu.TryLock() {
		return
	}
	defer r.mu.Unlock()
	select {
	case <-r.previous:
		r.previous = nil
	default:
	}
	for r.previous == nil && r.buffer == nil && r.ends.Load() < endOfAll {
		status, found, _ := c.comm.Iprobe(c.peer, c.tag, 0) // The next send meets any error.
		if !found || status.Count > 0 || !c.comm.RecvSome(c.peer, c.tag, nil) {
			return
		}
		r.count(0)
	}
}
