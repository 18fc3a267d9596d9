package netconn

// A stream is a sequence of eager messages, so the engine's credit is its flow control. An empty message
// marks an end: the first says that no more bytes follow, and the second that none are read any more.
//
// The engine never holds a caller's slice while a call waits, since getting that back could take the other
// process's help. What cannot be copied at once goes through a request with a buffer of the stream's own,
// which may outlive the call.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/core"
)

// The number of end marks that each state of a direction takes.
const (
	endOfBytes = 1
	endOfAll   = 2
)

// A route names the messages of a stream.
type route struct {
	comm      *core.Comm
	peer, tag int
}

type conn struct {
	route
	local, remote net.Addr
	ownsComm      bool
	invalid       bool
	closed        atomic.Bool

	in  reader
	out writer
}

// bufferSize is the longest record in shared memory. A longer message of a stream is whole once Probe sees it.
const bufferSize = 16 << 10

// buffers are held only while they have bytes, so an idle stream has none.
var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

func newConn(r route, local, remote net.Addr) *conn {
	c := &conn{route: r, local: local, remote: remote}
	c.in.deadline.open()
	c.out.deadline.open()
	return c
}

func (c *conn) invalidate(why error) {
	c.invalid = true
	c.in.deadline.end(why)
	c.out.deadline.end(why)
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) SetDeadline(t time.Time) error {
	return cmp.Or(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.setDeadline(&c.in.deadline, t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(&c.out.deadline, t) }

func (c *conn) setDeadline(d *deadline, t time.Time) error {
	if c.closed.Load() {
		return c.opError("set", net.ErrClosed)
	}
	d.set(t)
	return nil
}

func (c *conn) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: network, Source: c.local, Addr: c.remote, Err: err}
}

// explain turns the error of a call with ctx into package net's. Gone is what TCP gives for a peer that is.
func (c *conn) explain(ctx context.Context, op string, gone syscall.Errno, err error) error {
	switch {
	case err == nil:
		return nil
	case c.closed.Load():
		err = net.ErrClosed
	case errors.Is(err, context.Canceled):
		err = context.Cause(ctx)
	case errors.Is(err, engine.ErrClosed):
		err = fmt.Errorf("%w: %w", net.ErrClosed, err)
	case errors.As(err, new(*engine.PeerError)):
		err = fmt.Errorf("%w: %w", os.NewSyscallError(op, gone), err)
	}
	return c.opError(op, err)
}

// stillPending reports whether the error of a Wait has left its request pending. No request
// here is ever cancelled, so none fails with a context's error.
func stillPending(err error) bool { return errors.Is(err, context.Canceled) }
