package netconn

import (
	"cmp"
	"context"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/selector"
)

// lookEvery is the number of writes from one look for the other end's Close to the next.
const lookEvery = 16

var errShut = os.NewSyscallError("write", syscall.EPIPE)

type writer struct {
	deadline deadline

	mu      sync.Mutex
	writes  uint
	buffer  *[bufferSize]byte // It is nil unless request is sending from it.
	request core.Request
	ends    []core.Request // They send the end marks.
}

func (c *conn) Write(b []byte) (n int, err error) {
	w := &c.out
	w.mu.Lock()
	defer w.mu.Unlock()
	ctx := w.deadline.context()
	err = ctx.Err()
	if err == nil && !c.ownsComm { // Otherwise the other end's Close closes the communicator, and sends fail.
		if w.writes%lookEvery == 0 {
			c.lookForEnds()
		}
		w.writes++
		if c.in.ends.Load() == endOfAll {
			err = errShut
		}
	}
	for err == nil && n < len(b) {
		err = cmp.Or(w.settle(ctx), ctx.Err())
		if err == nil {
			n += c.send(b[n:])
		}
	}
	if err == nil {
		// The bytes are all written, as into a socket's buffer, even if the deadline comes before they leave.
		err = w.settle(ctx)
		if err == nil || stillPending(err) && !c.closed.Load() {
			return n, nil
		}
	}
	return n, c.explain(ctx, "write", syscall.EPIPE, err)
}

// send sends the start of b, and returns its length.
func (c *conn) send(b []byte) int {
	w := &c.out
	n := c.comm.SendSome(c.peer, c.tag, b)
	if n == 0 {
		// A small message takes no rendezvous, whatever the protocol, and goes once there is credit and room.
		w.buffer = buffers.Get().(*[bufferSize]byte)
		n = copy(w.buffer[:selector.SmallLimit], b)
		w.request = c.comm.Isend(c.peer, c.tag, core.Buffer{Bytes: w.buffer[:n]}, core.Caller{})
	}
	return n
}

// settle waits for the request, if there is one.
func (w *writer) settle(ctx context.Context) error {
	if w.buffer == nil {
		return nil
	}
	_, err := w.request.Wait(ctx)
	if !stillPending(err) {
		buffers.Put(w.buffer)
		w.buffer = nil
	}
	return err
}

// CloseWrite ends this direction, as that of net.TCPConn does: the other end reads io.EOF after the last byte.
func (c *conn) CloseWrite() error {
	if c.closed.Load() {
		return c.opError("close", net.ErrClosed)
	}
	c.markEnd(endOfBytes, errShut)
	return nil
}

// markEnd fails the writes, and starts to send end marks until there are so many.
func (c *conn) markEnd(marks int, why error) {
	w := &c.out
	w.deadline.end(why)
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.ends) < marks && !c.invalid {
		w.ends = append(w.ends, c.comm.Isend(c.peer, c.tag, core.Buffer{}, core.Caller{}))
	}
}
