package core

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"
)

// When the ranks check each other, messages take the calls below instead of those of
// calls.go. Each op then has a site, which note.go sends ahead of the message.

// A site is where and how the program made a call.
type site struct {
	element   reflect.Kind
	line      string
	goroutine string
	// sent is the number of blocking sends that the rank had begun. That of a send includes itself.
	sent     uint64
	blocking bool // a blocking send
}

// Checks reports whether the ranks check each other.
func (c *Comm) Checks() bool { return c != nil && c.engine.checker != nil }

// Checked is a communicator for one call that is checked.
type Checked struct {
	comm *Comm
	site site
}

// Checked prepares the calling goroutine's next call.
func (c *Comm) Checked(element reflect.Kind) Checked {
	return Checked{c, site{element: element, line: callerLine(), goroutine: goroutineName()}}
}

// callerLine returns the place from which the program called the engine.
func callerLine() string {
	own := reflect.TypeFor[Comm]().PkgPath()
	public := strings.TrimSuffix(own, "internal/core") + "engine"
	var callers [12]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, own+".") && !strings.HasPrefix(frame.Function, public+".") {
			return Line(frame.File, frame.Line)
		}
	}
}

// Line spells a place in the source, briefly.
func Line(file string, line int) string {
	return fmt.Sprintf("%s/%s:%d", path.Base(path.Dir(file)), path.Base(file), line)
}

// goroutineName returns the start of a stack trace, such as "goroutine 7 ". Go has no other.
func goroutineName() string {
	var trace [40]byte
	name, _, _ := bytes.Cut(trace[:runtime.Stack(trace[:], false)], []byte("["))
	return string(name)
}

func (k Checked) newOp(kind opKind, rank, tag int, buf Buffer) *op {
	e := k.comm.engine
	o := e.newOp(kind, &k.comm.messages, rank, tag, buf)
	o.site = new(k.site)
	o.site.sent = e.checker.sent
	return o
}

// Send is engine.Send or, if sync is set, engine.Ssend.
func (k Checked) Send(ctx context.Context, dst, tag int, buf Buffer, sync bool) error {
	e := k.comm.engine
	e.lock()
	defer e.unlock()
	o := k.newOp(sendKind(sync), dst, tag, buf)
	defer e.trackSend(o)()
	o.run(ctx)
	_, err := o.release()
	return err
}

func sendKind(sync bool) opKind {
	if sync {
		return syncSendOp
	}
	return sendOp
}

// RecvGrow is Comm.RecvGrow and, with a limit of 0, engine.Recv.
func (k Checked) RecvGrow(ctx context.Context, src, tag int, buf Buffer, limit int) ([]byte, Status, error) {
	e := k.comm.engine
	e.lock()
	defer e.unlock()
	return k.newOp(recvOp, src, tag, buf).runGrowing(ctx, limit)
}

// Sendrecv is engine.Sendrecv.
func (k Checked) Sendrecv(ctx context.Context, dst, sendTag int, out Buffer, src, recvTag int, in Buffer) (Status, error) {
	e := k.comm.engine
	e.lock()
	defer e.unlock()
	return exchange(ctx, k.newOp(sendOp, dst, sendTag, out), k.newOp(recvOp, src, recvTag, in))
}

// Isend is engine.Isend or, if sync is set, engine.Issend.
func (k Checked) Isend(dst, tag int, buf Buffer, sync bool) Request {
	return k.request(sendKind(sync), dst, tag, buf)
}

// Irecv is engine.Irecv.
func (k Checked) Irecv(src, tag int, buf Buffer) Request { return k.request(recvOp, src, tag, buf) }

func (k Checked) request(kind opKind, rank, tag int, buf Buffer) Request {
	k.comm.engine.lock()
	defer k.comm.engine.unlock()
	o := k.newOp(kind, rank, tag, buf)
	o.startRequest()
	return Request{o, o.generation}
}
