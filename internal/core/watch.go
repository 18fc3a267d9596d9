package core

import (
	"context"
	"reflect"

	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/selector"
)

// Messages that are checked, recorded or tuned take the calls below instead of those of
// calls.go. Each op then has a site, for note.go, tracing.go and tuning.go.

// A site is where and how the program made a call.
type site struct {
	element   reflect.Kind
	line      string
	goroutine string
	// sent is the number of blocking sends that the rank had begun. That of a send includes itself.
	sent     uint64
	blocking bool // a blocking send

	early     bool  // a long receive was posted before its message came
	awaited   bool  // it was pending when its last wait began
	otherHalf *site // of a Sendrecv's send
	message   trace.Message
	advice    selector.Advice
}

// Watches reports whether a call with a buffer of size bytes must go through Watched.
func (c *Comm) Watches(size int) bool { return c != nil && size >= c.engine.watchFrom }

// A Call is one that the program makes.
type Call struct {
	Name    string
	PC      uintptr // as from runtime.Callers
	Element reflect.Kind
}

// Watched is a communicator for one call.
type Watched struct {
	comm            *Comm
	call            Call
	line, goroutine string // if the ranks check each other
}

// Watched prepares the calling goroutine's next call.
func (c *Comm) Watched(call Call) Watched {
	if c.Checks() {
		return Watched{c, call, callerLine(), goroutineName()}
	}
	return Watched{comm: c, call: call}
}

func (k Watched) newOp(kind opKind, rank, tag int, buf Buffer) *op {
	e := k.comm.engine
	o := e.newOp(kind, &k.comm.messages, rank, tag, buf)
	if e.checker != nil {
		o.site = &site{element: k.call.Element, line: k.line, goroutine: k.goroutine, sent: e.checker.sent}
	} else {
		o.site = e.tuner.spareSites.Get()
	}
	if e.tuner != nil {
		e.tuner.begin(o, k.call)
	}
	return o
}

// Send is engine.Send or, if sync is set, engine.Ssend.
func (k Watched) Send(ctx context.Context, dst, tag int, buf Buffer, sync bool) error {
	e := k.comm.engine
	e.sched.Lock()
	defer e.unlock()
	o := k.newOp(sendKind(sync), dst, tag, buf)
	if e.checker != nil {
		defer e.trackSend(o)()
	}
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
func (k Watched) RecvGrow(ctx context.Context, src, tag int, buf Buffer, limit int) ([]byte, Status, error) {
	e := k.comm.engine
	e.sched.Lock()
	defer e.unlock()
	return k.newOp(recvOp, src, tag, buf).runGrowing(ctx, limit)
}

// Sendrecv is engine.Sendrecv.
func (k Watched) Sendrecv(ctx context.Context, dst, sendTag int, out Buffer, src, recvTag int, in Buffer) (Status, error) {
	e := k.comm.engine
	e.sched.Lock()
	defer e.unlock()
	recv := k.newOp(recvOp, src, recvTag, in)
	send := k.newOp(sendOp, dst, sendTag, out)
	if src != NoRank { // which is not recorded, so its share of the time would be lost
		send.site.otherHalf = recv.site
	}
	return exchange(ctx, send, recv)
}

// Isend is engine.Isend or, if sync is set, engine.Issend.
func (k Watched) Isend(dst, tag int, buf Buffer, sync bool) Request {
	return k.request(sendKind(sync), dst, tag, buf)
}

// Irecv is engine.Irecv.
func (k Watched) Irecv(src, tag int, buf Buffer) Request { return k.request(recvOp, src, tag, buf) }

func (k Watched) request(kind opKind, rank, tag int, buf Buffer) Request {
	k.comm.engine.sched.Lock()
	defer k.comm.engine.unlock()
	o := k.newOp(kind, rank, tag, buf)
	if o.startRequest(); o.engine.traces() {
		o.site.message.Posted = o.engine.now()
	}
	return Request{o, o.generation}
}
