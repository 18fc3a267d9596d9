package core

import (
	"context"
	"errors"
	"fmt"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/match"
)

// These are the point-to-point calls of package engine. Each takes the lock and, unless sendFast or take
// does the whole call, makes an op and starts it (send.go, recv.go). A blocking one then waits for it (wait.go).

// newCall returns the op for a call of the function name.
func (c *Comm) newCall(name string, from Caller, kind opKind, rank, tag int, buf Buffer) *op {
	o := c.engine.newOp(kind, &c.messages, rank, tag, buf)
	if from.PC != 0 {
		o.observe(name, from)
	}
	return o
}

// start validates and begins o.
func (o *op) start() {
	if o.kind == recvOp && o.postUsual() {
		return
	}
	switch err := o.box.comm.validate(o.kind, o.rank, o.tag); {
	case err != nil:
		o.finish(err)
	case o.rank == NoRank:
		o.status = Status{Source: NoRank, Tag: AnyTag}
		o.finish(nil)
	case o.kind >= recvOp:
		o.startRecv()
	default:
		o.startSend()
	}
}

// postUsual posts a receive that is small, comes before its message and names a peer in use, as most do.
// It reports false for any other.
func (o *op) postUsual() bool {
	box := o.box
	p := box.comm.usualPeer(o.rank, o.tag)
	if p == nil || p.stalled || len(o.buf) > smallLimit || box.unexpected.Len() > 0 {
		return false
	}
	o.peer = p
	box.posted.Post(&o.posted, match.Key{Source: int32(p.rank), Tag: int32(o.tag)})
	return true
}

// refusal returns the error of a blocking call whose context has ended before it has begun.
func (o *op) refusal(ctx context.Context) error {
	if err := ctx.Err(); err != nil && o.rank != NoRank && o.box.comm.validate(o.kind, o.rank, o.tag) == nil {
		return errs.Canceled(err)
	}
	return nil
}

// run carries out a blocking call.
func (o *op) run(ctx context.Context) {
	o.blocking = true
	if err := o.refusal(ctx); err != nil {
		o.finish(err)
		return
	}
	o.start()
	if !o.done {
		o.engine.complete(ctx, o)
	}
}

// call carries out a blocking call, and unlocks.
func (o *op) call(ctx context.Context) (Status, error) {
	o.run(ctx)
	status, err := o.release()
	o.engine.unlock()
	return status, err
}

// Send is engine.Send.
func (c *Comm) Send(ctx context.Context, dst, tag int, buf Buffer, from Caller) error {
	c.engine.sched.Lock()
	if from.PC == 0 && ctx.Err() == nil && c.messages.sendFast(dst, tag, buf.Bytes) {
		c.engine.unlock()
		return nil
	}
	_, err := c.newCall("Send", from, sendOp, dst, tag, buf).call(ctx)
	return err
}

// Ssend is engine.Ssend.
func (c *Comm) Ssend(ctx context.Context, dst, tag int, buf Buffer, from Caller) error {
	c.engine.sched.Lock()
	_, err := c.newCall("Ssend", from, syncSendOp, dst, tag, buf).call(ctx)
	return err
}

// Recv is engine.Recv.
func (c *Comm) Recv(ctx context.Context, src, tag int, buf Buffer, from Caller) (Status, error) {
	c.engine.sched.Lock()
	if from.PC == 0 && ctx.Err() == nil {
		if status, ok := c.messages.take(recvOp, src, tag, buf); ok {
			c.engine.unlock()
			return status, nil
		}
	}
	return c.newCall("Recv", from, recvOp, src, tag, buf).call(ctx)
}

// Probe is engine.Probe.
func (c *Comm) Probe(ctx context.Context, src, tag int, shift uint8) (Status, error) {
	c.engine.sched.Lock()
	// What a wildcard has seen must stay first for the next receive, so it has to be queued.
	if src != AnySource && ctx.Err() == nil {
		if status, ok := c.messages.take(probeOp, src, tag, Buffer{Shift: shift}); ok {
			c.engine.unlock()
			return status, nil
		}
	}
	o := c.engine.newOp(probeOp, &c.messages, src, tag, Buffer{Shift: shift})
	o.site, o.observed = c.engine.sites.BeginProbe()
	return o.call(ctx)
}

// RecvGrow receives into buf or, if that is too short, into a new buffer of limit
// bytes at most. It returns the one that it used.
func (c *Comm) RecvGrow(ctx context.Context, src, tag int, buf Buffer, limit int, from Caller) ([]byte, Status, error) {
	c.engine.sched.Lock()
	defer c.engine.unlock()
	o := c.newCall("RecvGrow", from, recvOp, src, tag, buf)
	o.limit = limit
	o.run(ctx)
	used := o.buf
	status, err := o.release()
	return used, status, err
}

// Iprobe is engine.Iprobe.
func (c *Comm) Iprobe(src, tag int, shift uint8) (Status, bool, error) {
	e := c.engine
	e.sched.Lock()
	defer e.unlock()
	e.Progress()
	o := e.newOp(probeOp, &c.messages, src, tag, Buffer{Shift: shift})
	o.site, o.observed = e.sites.BeginProbe()
	o.start()
	found := o.done && (o.err == nil || errors.Is(o.err, errs.ErrMismatch))
	o.queued.Remove()
	status, err := o.release()
	return status, found, err
}

// Sendrecv is engine.Sendrecv.
func (c *Comm) Sendrecv(ctx context.Context, dst, sendTag int, out Buffer, src, recvTag int, in Buffer, from Caller) (Status, error) {
	c.engine.sched.Lock()
	defer c.engine.unlock()
	recv := c.newCall("Sendrecv", from, recvOp, src, recvTag, in)
	send := c.newCall("Sendrecv", from, sendOp, dst, sendTag, out)
	if src != NoRank { // That is not recorded, so its share of the time would be lost.
		send.site.PairWith(recv.site)
	}
	// Neither half may begin if the other cannot.
	send.err, recv.err = c.validate(sendOp, dst, sendTag), c.validate(recvOp, src, recvTag)
	if send.err == nil && recv.err == nil {
		send.err, recv.err = send.refusal(ctx), recv.refusal(ctx)
	}
	if send.err == nil && recv.err == nil {
		recv.blocking, send.blocking, send.busy = true, true, len(in.Bytes) > smallLimit
		recv.start()
		send.start()
		if send.done {
			c.engine.Flush() // Nothing is watched for while a peer is dirty.
			recv.watch()
		}
		c.engine.complete(ctx, recv, send)
	}
	_, sendErr := send.release()
	status, recvErr := recv.release()
	if sendErr != nil {
		sendErr = fmt.Errorf("send: %w", sendErr)
	}
	if recvErr != nil {
		recvErr = fmt.Errorf("receive: %w", recvErr)
	}
	return status, errors.Join(sendErr, recvErr)
}

// Isend is engine.Isend.
func (c *Comm) Isend(dst, tag int, buf Buffer, from Caller) Request {
	if c == nil {
		return Request{op: withoutComm}
	}
	e := c.engine
	e.sched.Lock()
	if from.PC != 0 || !c.messages.sendFast(dst, tag, buf.Bytes) {
		return c.newCall("Isend", from, sendOp, dst, tag, buf).request()
	}
	o := e.spareOp()
	o.kind, o.status, o.done = sendOp, Status{Source: c.rank, Tag: tag, Count: len(buf.Bytes) >> (buf.Shift & 63)}, true
	r := Request{o, o.generation}
	e.unlock()
	return r
}

// Issend is engine.Issend.
func (c *Comm) Issend(dst, tag int, buf Buffer, from Caller) Request {
	if c == nil {
		return Request{op: withoutComm}
	}
	c.engine.sched.Lock()
	return c.newCall("Issend", from, syncSendOp, dst, tag, buf).request()
}

// Irecv is engine.Irecv.
func (c *Comm) Irecv(src, tag int, buf Buffer, from Caller) Request {
	if c == nil {
		return Request{op: withoutComm}
	}
	c.engine.sched.Lock()
	o := c.engine.spareOp()
	o.kind, o.box, o.rank, o.tag, o.buf, o.shift = recvOp, &c.messages, src, tag, buf.Bytes, buf.Shift
	if from.PC != 0 {
		o.observe("Irecv", from)
	} else if o.postUsual() {
		r := Request{o, o.generation}
		c.engine.sched.Unlock()
		return r
	}
	return o.request()
}

// request begins a call that does not block, and unlocks.
func (o *op) request() Request {
	e := o.engine
	if len(o.buf) <= smallLimit {
		o.start()
	} else {
		o.startLong()
	}
	if o.site != nil && e.sites.Records() {
		o.site.Posted(e.now())
	}
	r := Request{o, o.generation}
	e.unlock()
	return r
}

// startLong begins a request that may take a rendezvous. It does what it can before the program
// goes off to compute.
func (o *op) startLong() {
	e := o.engine
	e.sched.BeginCall()
	o.start()
	if p := o.peer; !o.done && p != nil {
		for o.sending != nil && o.sending.stagesAtOnce() {
			e.Progress()
			e.sched.YieldLock()
		}
		p.launch()
		if o.history != nil && !o.done {
			o.timed, o.stopwatch = true, e.sched.StartStopwatch()
			if p.costs.NeedsBothSides() && o.expectedCompute() > shortCompute {
				e.sched.Hurry()
			}
		}
	}
	e.sched.EndCall()
}
