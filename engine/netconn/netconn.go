// Package netconn carries byte streams over tryst, for code that is written against package net:
// net/http, crypto/tls and gRPC run on it unchanged.
//
// Its connections behave as those of TCP do. They have deadlines and a CloseWrite method, and their errors
// are *net.OpError. A deadline is kept even if the other process is stopped. Read gives io.EOF only after
// the other end's Close or CloseWrite. If that process ends without one, Read gives what had arrived, and then an
// error that is both syscall.ECONNRESET and an *engine.PeerError.
//
// Close waits up to a quarter of a second for the other process to take what was written. After that it
// returns, and the bytes go on waiting for as long as this process lives.
package netconn

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync/atomic"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/service"
)

const network = "tryst"

// Listen is [engine.Listen] for streams. Its clients use [Dial].
func Listen(ctx context.Context, address string, options ...engine.Option) (net.Listener, error) {
	l, err := engine.Listen(ctx, address, options...)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	return &listener{inner: l}, nil
}

type listener struct {
	inner  *engine.Listener
	closed atomic.Bool
}

func (l *listener) Accept() (net.Conn, error) {
	c, err := l.inner.Accept(context.Background())
	if err != nil { // Only Close can end that wait.
		return nil, &net.OpError{Op: "accept", Net: network, Addr: l.Addr(), Err: net.ErrClosed}
	}
	return own(c), nil
}

func (l *listener) Addr() net.Addr { return l.inner.Addr() }

func (l *listener) Close() error {
	err := l.inner.Close()
	if l.closed.Swap(true) {
		err = net.ErrClosed
	}
	if err != nil {
		return &net.OpError{Op: "close", Net: network, Addr: l.Addr(), Err: err}
	}
	return nil
}

// Dial is [engine.Dial] for a stream, to a process that has called [Listen].
func Dial(ctx context.Context, address string, options ...engine.Option) (net.Conn, error) {
	c, err := engine.Dial(ctx, address, options...)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: dialError{err}}
	}
	return own(c), nil
}

// A dialError lets net.OpError, which does not unwrap, find a timeout.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

func (e dialError) Timeout() bool {
	timeout, ok := errors.AsType[net.Error](e.error)
	return ok && timeout.Timeout()
}

// own returns the stream that is all of a connection's traffic.
func own(c *engine.Comm) net.Conn {
	comm := (*core.Comm)(c)
	ends := comm.Network().(*service.Connection)
	stream := newConn(route{comm, 1 - comm.Rank(), 0}, ends.Local, ends.Remote)
	stream.ownsComm = true
	return stream
}

// New returns a stream to a rank of c, which calls New with this rank and the same tag. Closing it leaves c open.
//
// The stream takes all the messages from that rank with that tag, until both ends have closed it, so no
// other receive may match them. A new stream may have the same tag as soon as this one is closed. Write
// learns that the other end has closed only once all that it wrote has been read; until then the bytes are discarded.
//
// If an argument is wrong, every call gives [engine.ErrInvalid].
func New(c *engine.Comm, peer, tag int) net.Conn {
	stream := newConn(route{(*core.Comm)(c), peer, tag}, rankAddr{c.Rank(), tag}, rankAddr{peer, tag})
	if peer < 0 || peer >= c.Size() || tag < 0 || tag > math.MaxInt32 {
		stream.invalidate(fmt.Errorf("%w: rank %d and tag %d in a communicator of %d", engine.ErrInvalid, peer, tag, c.Size()))
		return stream
	}
	stream.in.previous = drains.of(stream.route)
	return stream
}

// A rankAddr is an end of a stream within a job.
type rankAddr struct{ rank, tag int }

func (rankAddr) Network() string  { return network }
func (a rankAddr) String() string { return fmt.Sprintf("rank%d:%d", a.rank, a.tag) }
