package engine

import (
	"context"
	"fmt"
	"math"
	"reflect"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/sys/cpu"
)

// Send sends buf to rank dst, and returns once buf may be reused. It may buffer the
// message and need not, except that up to 8 KiB it does not wait for a matching
// receive while this sender's budget at the receiver lasts (64 such messages at least).
// It does wait for the two ranks to connect.
func Send[T Element](ctx context.Context, c *Comm, dst, tag int, buf []T) error {
	if c == nil {
		return errs.ErrNilComm
	}
	var from core.Caller
	if c.observes(len(buf) * sizeOf[T]()) {
		from = observed[T]()
	}
	return c.core().Send(ctx, dst, tag, buffer(buf), from)
}

// Ssend is like [Send], but returns only once a receive has matched the message.
func Ssend[T Element](ctx context.Context, c *Comm, dst, tag int, buf []T) error {
	if c == nil {
		return errs.ErrNilComm
	}
	var from core.Caller
	if c.observes(len(buf) * sizeOf[T]()) {
		from = observed[T]()
	}
	return c.core().Ssend(ctx, dst, tag, buffer(buf), from)
}

// Recv waits for a message from rank src, or [AnySource], with a tag, or [AnyTag], and
// puts it in buf. The message may be shorter than buf. A longer one gives [ErrTruncated],
// and one that is no whole number of elements [ErrMismatch]; both are consumed.
func Recv[T Element](ctx context.Context, c *Comm, src, tag int, buf []T) (Status, error) {
	if c == nil {
		return Status{}, errs.ErrNilComm
	}
	var from core.Caller
	if c.observes(len(buf) * sizeOf[T]()) {
		from = observed[T]()
	}
	status, err := c.core().Recv(ctx, src, tag, buffer(buf), from)
	return Status(status), err
}

// RecvGrow receives a message of unknown length and returns it, in buf if that has
// the capacity and in a new slice if not. A message of more than limit elements gives
// its first limit and [ErrTruncated].
func RecvGrow[T Element](ctx context.Context, c *Comm, src, tag int, buf []T, limit int) ([]T, Status, error) {
	if c == nil {
		return buf[:0], Status{}, errs.ErrNilComm
	}
	if limit < 0 {
		return buf[:0], Status{}, fmt.Errorf("%w: the limit, %d, is negative", ErrInvalid, limit)
	}
	room := buffer(buf[:min(cap(buf), limit)])
	var from core.Caller
	if c.observes(min(cap(buf), limit) * sizeOf[T]()) {
		from = observed[T]()
	}
	used, status, err := c.core().RecvGrow(ctx, src, tag, room, min(limit, math.MaxInt>>room.Shift)<<room.Shift, from)
	if len(used) > len(room.Bytes) {
		buf = elements[T](used)
	}
	return buf[:min(status.Count, len(used)>>room.Shift)], Status(status), err
}

// Sendrecv sends out and receives into in at the same time, so that ranks that all
// call it cannot deadlock. Its error says which half failed.
func Sendrecv[T Element](ctx context.Context, c *Comm, dst, sendTag int, out []T, src, recvTag int, in []T) (Status, error) {
	if c == nil {
		return Status{}, errs.ErrNilComm
	}
	var from core.Caller
	if c.observes(max(len(out), len(in)) * sizeOf[T]()) {
		from = observed[T]()
	}
	status, err := c.core().Sendrecv(ctx, dst, sendTag, buffer(out), src, recvTag, buffer(in), from)
	return Status(status), err
}

// Probe waits for a message that [Recv] would get, and describes it without receiving it.
// Another goroutine may receive it first; [RecvGrow] does both steps as one.
func Probe[T Element](ctx context.Context, c *Comm, src, tag int) (Status, error) {
	if c == nil {
		return Status{}, errs.ErrNilComm
	}
	status, err := c.core().Probe(ctx, src, tag, shift[T]())
	return Status(status), err
}

// Iprobe is like [Probe], but does not wait: it reports whether there is such a message.
func Iprobe[T Element](c *Comm, src, tag int) (Status, bool, error) {
	if c == nil {
		return Status{}, false, errs.ErrNilComm
	}
	status, found, err := c.core().Iprobe(src, tag, shift[T]())
	return Status(status), found, err
}

// Isend starts a [Send] and returns at once. The program must not change buf until the
// request has ended. Errors, even of wrong arguments, come from the request.
func Isend[T Element](c *Comm, dst, tag int, buf []T) Request {
	var from core.Caller
	if c.observes(len(buf) * sizeOf[T]()) {
		from = observed[T]()
	}
	return Request{c.core().Isend(dst, tag, buffer(buf), from)}
}

// Issend is like [Isend], but its request succeeds only once a receive has matched the message.
func Issend[T Element](c *Comm, dst, tag int, buf []T) Request {
	var from core.Caller
	if c.observes(len(buf) * sizeOf[T]()) {
		from = observed[T]()
	}
	return Request{c.core().Issend(dst, tag, buffer(buf), from)}
}

// Irecv starts a [Recv] and returns at once. The program must not touch buf until the
// request has ended. Errors, even of wrong arguments, come from the request.
func Irecv[T Element](c *Comm, src, tag int, buf []T) Request {
	var from core.Caller
	if c.observes(len(buf) * sizeOf[T]()) {
		from = observed[T]()
	}
	return Request{c.core().Irecv(src, tag, buffer(buf), from)}
}

// observes is here so that it is inlined into generic code, which is compiled in programs that
// do not import core.
func (c *Comm) observes(size int) bool { return c.core().Observes(size) }

// observed returns the Caller of a call that is checked, recorded or tuned. Only the function that the
// program calls may call it.
//
//go:noinline
func observed[T Element]() core.Caller { return core.Caller{PC: cpu.Caller(), Element: kindOf[T]()} }

func kindOf[T Element]() reflect.Kind { return reflect.TypeFor[T]().Kind() }
