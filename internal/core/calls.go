package core

import (
	"context"
	"errors"
	"fmt"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/match"
)

// start validates and begins o.
func (o *op) start() {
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
	if o.start(); !o.done {
		o.engine.complete(ctx, o)
	}
}

// Send is engine.Send.
func (c *Comm) Send(ctx context.Context, dst, tag int, buf Buffer) error {
	e := c.engine
	e.sched.Lock()
	if ctx.Err() == nil && c.messages.sendFast(dst, tag, buf.Bytes) {
		e.unlock()
		return nil
	}
	_, err := c.call(ctx, sendOp, dst, tag, buf)
	return err
}

// call carries out a blocking call, and unlocks.
func (c *Comm) call(ctx context.Context, kind opKind, rank, tag int, buf Buffer) (Status, error) {
	o := c.engine.newOp(kind, &c.messages, rank, tag, buf)
	o.run(ctx)
	status, err := o.release()
	c.engine.unlock()
	return status, err
}

// Ssend is engine.Ssend.
func (c *Comm) Ssend(ctx context.Context, dst, tag int, buf Buffer) error {
	c.engine.sched.Lock()
	_, err := c.call(ctx, syncSendOp, dst, tag, buf)
	return err
}

// Recv is engine.Recv.
func (c *Comm) Recv(ctx context.Context, src, tag int, buf Buffer) (Status, error) {
	c.engine.sched.Lock()
	return c.call(ctx, recvOp, src, tag, buf)
}

// Probe is engine.Probe.
func (c *Comm) Probe(ctx context.Context, src, tag int, shift uint8) (Status, error) {
	c.engine.sched.Lock()
	return c.call(ctx, probeOp, src, tag, Buffer{Shift: shift})
}

// RecvGrow receives into buf or, if that is too short, into a new buffer of limit
// bytes at most. It returns the one that it used.
func (c *Comm) RecvGrow(ctx context.Context, src, tag int, buf Buffer, limit int) ([]byte, Status, error) {
	e := c.engine
	e.sched.Lock()
	defer e.unlock()
	return e.newOp(recvOp, &c.messages, src, tag, buf).runGrowing(ctx, limit)
}

func (o *op) runGrowing(ctx context.Context, limit int) ([]byte, Status, error) {
	o.limit = limit
	o.run(ctx)
	used := o.buf
	o.limit = 0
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
	o.start()
	found := o.done && (o.err == nil || errors.Is(o.err, errs.ErrMismatch))
	o.queued.Remove()
	status, err := o.release()
	return status, found, err
}

// Sendrecv is engine.Sendrecv.
func (c *Comm) Sendrecv(ctx context.Context, dst, sendTag int, out Buffer, src, recvTag int, in Buffer) (Status, error) {
	e := c.engine
	e.sched.Lock()
	defer e.unlock()
	return exchange(ctx, e.newOp(sendOp, &c.messages, dst, sendTag, out), e.newOp(recvOp, &c.messages, src, recvTag, in))
}

func exchange(ctx context.Context, send, recv *op) (Status, error) {
	// Neither half may begin if the other cannot.
	c := send.box.comm
	send.err, recv.err = c.validate(sendOp, send.rank, send.tag), c.validate(recvOp, recv.rank, recv.tag)
	if send.err == nil && recv.err == nil {
		send.err, recv.err = send.refusal(ctx), recv.refusal(ctx)
	}
	if send.err == nil && recv.err == nil {
		recv.blocking, send.blocking = true, true
		recv.start()
		send.start()
		c.engine.complete(ctx, recv, send)
	}
	_, sendErr := send.release()
	status, recvErr := recv.release()
	return status, halves(sendErr, recvErr)
}

func halves(sendErr, recvErr error) error {
	if sendErr != nil {
		sendErr = fmt.Errorf("send: %w", sendErr)
	}
	if recvErr != nil {
		recvErr = fmt.Errorf("receive: %w", recvErr)
	}
	return errors.Join(sendErr, recvErr)
}

// Isend is engine.Isend.
func (c *Comm) Isend(dst, tag int, buf Buffer) Request {
	if c == nil {
		return Request{op: withoutComm}
	}
	e := c.engine
	e.sched.Lock()
	o := e.spareOp()
	if c.messages.sendFast(dst, tag, buf.Bytes) {
		o.status.Source, o.status.Tag, o.status.Count, o.done = c.rank, tag, len(buf.Bytes)>>(buf.Shift&63), true
	} else {
		o.describeCall(sendOp, &c.messages, dst, tag, buf)
		o.startRequest()
	}
	r := Request{o, o.generation}
	e.unlock()
	return r
}

// Issend is engine.Issend.
func (c *Comm) Issend(dst, tag int, buf Buffer) Request {
	if c == nil {
		return Request{op: withoutComm}
	}
	c.engine.sched.Lock()
	defer c.engine.unlock()
	o := c.engine.newOp(syncSendOp, &c.messages, dst, tag, buf)
	o.startRequest()
	return Request{o, o.generation}
}

// Irecv is engine.Irecv.
func (c *Comm) Irecv(src, tag int, buf Buffer) Request {
	if c == nil {
		return Request{op: withoutComm}
	}
	e, box := c.engine, &c.messages
	e.sched.Lock()
	o := e.spareOp()
	o.describeCall(recvOp, box, src, tag, buf)
	// Most receives are small, come before their message, and name a peer in use.
	if p := c.usualPeer(src, tag); p != nil && !p.stalled && box.unexpected.Len() == 0 && p.needsNoOffer(len(buf.Bytes)) {
		o.peer = p
		box.posted.Post(&o.posted, match.Key{Source: int32(p.rank), Tag: int32(tag)})
	} else {
		o.startRequest()
	}
	r := Request{o, o.generation}
	e.unlock()
	return r
}

// startRequest begins o. For one that may take a rendezvous, it does what it can
// before the program goes off to compute.
func (o *op) startRequest() {
	if len(o.buf) <= smallLimit {
		o.start()
		return
	}
	e := o.engine
	e.sched.BeginCall()
	o.start()
	if p := o.peer; !o.done && p != nil {
		for o.sending != nil && o.sending.promised() {
			e.Progress()
			e.sched.YieldLock()
		}
		p.launch()
		if o.history != nil && !o.done {
			o.timed, o.stopwatch = true, e.sched.StartStopwatch()
			if p.costs.NeedsBothSides() && o.away() > shortAbsence {
				e.sched.Hurry()
			}
		}
	}
	e.sched.EndCall()
}
