package core

import (
	"context"
	"errors"
	"math"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
)

// Scratch space is kept for the next call: this much by each communicator, and one
// block by the engine. That one is Alloc's memory, which peers copy fastest.
const (
	keptHeapScratch   = 32 << 10
	keptSharedScratch = 64 << 20
)

// A stepper is the collective.Link of a communicator's running call.
type stepper struct {
	box          *mailbox
	ctx          context.Context
	requests     []Request
	heap, shared []byte
}

func (s *stepper) check() error {
	if err := s.box.barred(); err != nil {
		return err
	}
	if err := s.ctx.Err(); err != nil {
		return errs.Canceled(err)
	}
	return nil
}

// Step implements collective.Link.
func (s *stepper) Step(sends, recvs []collective.Part) (err error) {
	box, c := s.box, s.box.comm
	c.engine.sched.Lock()
	if tag := s.tag(); !c.isTroubled() {
		for len(sends) > 0 && box.sendFast(sends[0].Rank, tag, sends[0].Bytes) {
			sends = sends[1:]
		}
	}
	if len(sends)+len(recvs) > 0 {
		err = s.transfer(sends, recvs)
	}
	c.engine.unlock()
	return err
}

// Swap implements collective.Link.
func (s *stepper) Swap(dst int, out []byte, src int, in []byte) error {
	var sends, recvs []collective.Part
	if dst != collective.Nobody {
		sends = []collective.Part{{Rank: dst, Bytes: out}}
	}
	if src != collective.Nobody {
		recvs = []collective.Part{{Rank: src, Bytes: in}}
	}
	return s.Step(sends, recvs)
}

func (s *stepper) tag() int { return int(s.box.comm.round & math.MaxInt32) }

// settlePart takes the message of a part, which is in buf as far as it fits.
func settlePart(part *collective.Part, buf []byte, length int) error {
	if part.AnyLength && length <= len(buf) {
		part.Bytes = buf[:length]
	} else if length != len(part.Bytes) {
		return collective.OtherLength(part.Rank, length, len(part.Bytes))
	}
	return nil
}

// transfer is a step for the messages that need ops.
func (s *stepper) transfer(sends, recvs []collective.Part) error {
	if err := s.check(); err != nil {
		return err
	}
	for _, part := range recvs {
		s.start(recvOp, part, false)
	}
	for _, part := range sends {
		s.start(sendOp, part, len(sends)+len(recvs) > 1)
	}
	// Once one fails, the others must not wait for a rank that waits for this one.
	e := s.box.comm.engine
	pending, failure := s.outcome(recvs)
	for pending > 0 && failure == nil && e.awaitRequests(s.ctx, s.requests, 1) == nil {
		pending, failure = s.outcome(recvs)
	}
	if pending > 0 {
		// The step fails even if these go through after all, as aborting may tell other ranks so.
		if failure == nil {
			failure = errs.Canceled(s.ctx.Err())
		}
		for _, r := range s.requests {
			r.op.abort(failure)
		}
		e.completeRequests(s.ctx, s.requests)
	}
	for _, r := range s.requests {
		r.op.limit, r.op.busy, r.op.hot = 0, false, false
		_, _ = r.op.release() // outcome has seen it
	}
	s.requests = s.requests[:0]
	return failure
}

func (s *stepper) start(kind opKind, part collective.Part, busy bool) {
	e := s.box.comm.engine
	o := e.newOp(kind, s.box, part.Rank, s.tag(), Buffer{Bytes: part.Bytes})
	o.hot = part.Hot && !e.sched.Oversubscribed() // a relay needs both ranks on a CPU at once
	o.blocking, o.busy = true, busy
	if part.AnyLength {
		o.limit = collective.MaxBundle
	}
	s.requests = append(s.requests, Request{o, o.generation})
	// Starting the one before may have brought a notice, which aborts only what is pending.
	if err := s.box.barred(); err != nil {
		o.finish(err)
	} else {
		o.start()
	}
}

// outcome returns how many of the step's messages are under way, and the first failure.
func (s *stepper) outcome(recvs []collective.Part) (pending int, failure error) {
	for i, r := range s.requests {
		switch o := r.op; {
		case !o.done:
			pending++
		case failure != nil:
		case o.kind == recvOp && (o.err == nil || errors.Is(o.err, errs.ErrTruncated)):
			failure = settlePart(&recvs[i], o.buf, o.status.Count)
		default:
			failure = o.err
		}
	}
	return pending, failure
}

// Scratch implements collective.Link.
func (s *stepper) Scratch(size int) []byte {
	if size <= keptHeapScratch {
		if size > len(s.heap) {
			s.heap = alignedBytes(min(2*size, keptHeapScratch))
		}
		return s.heap[:size:size]
	}
	e := s.box.comm.engine
	e.sched.Lock()
	s.shared, e.spare.scratch = e.spare.scratch, nil
	if size > len(s.shared) && e.phase == running {
		e.freeScratch(s.shared)
		s.shared, _ = e.memory.Alloc(size) // else the heap will do
	}
	e.unlock()
	if size > len(s.shared) {
		return alignedBytes(size)
	}
	return s.shared[:size:size]
}

// Mappable implements collective.Link.
func (s *stepper) Mappable(b []byte) bool {
	e := s.box.comm.engine
	e.sched.Lock()
	defer e.unlock()
	return e.shared(b)
}

func (s *stepper) returnScratch() {
	e := s.box.comm.engine
	if len(s.shared) <= keptSharedScratch {
		s.shared, e.spare.scratch = e.spare.scratch, s.shared
	}
	e.freeScratch(s.shared)
	s.shared = nil
}

func (e *Engine) freeScratch(block []byte) {
	if block != nil && e.phase == running {
		e.memory.Free(block)
	}
}
