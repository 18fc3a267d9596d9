package core

import (
	"errors"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/rounds"
)

// A stepper is the collective.Link of a call.
type stepper struct {
	*rounds.Call
	box      *mailbox
	requests []Request
}

// Swap implements collective.Link.
func (s *stepper) Swap(dst int, out []byte, src int, in []byte) (err error) {
	c := s.box.comm
	c.engine.sched.Lock()
	if dst != collective.Nobody && (c.isTroubled() || !s.box.sendFast(dst, s.Tag, out)) {
		err = s.transfer(collective.Single(dst, out), collective.Single(src, in))
	} else if src != collective.Nobody {
		if length, taken := s.take(src, in); !taken {
			err = s.transfer(nil, collective.Single(src, in))
		} else if length != len(in) {
			err = collective.OtherLength(src, length, len(in))
		}
	}
	s.Posted = true
	c.engine.unlock()
	return err
}

// Step implements collective.Link.
func (s *stepper) Step(sends, recvs []collective.Part) (err error) {
	c := s.box.comm
	c.engine.sched.Lock()
	for len(sends) > 0 && !c.isTroubled() && s.box.sendFast(sends[0].Rank, s.Tag, sends[0].Bytes) {
		sends = sends[1:]
	}
	if len(sends) > 0 {
		err = s.transfer(sends, recvs)
	} else {
		err = s.receive(recvs)
	}
	s.Posted = true
	c.engine.unlock()
	return err
}

// receive is the rest of a step whose sends have all completed.
func (s *stepper) receive(recvs []collective.Part) error {
	for i := range recvs {
		length, taken := s.take(recvs[i].Rank, recvs[i].Bytes)
		if !taken {
			return s.transfer(nil, recvs[i:])
		}
		if err := recvs[i].Settle(recvs[i].Bytes, length); err != nil {
			return err
		}
	}
	return nil
}

// take is mailbox.take. A helper does without, since it spins only to cancel a step.
func (s *stepper) take(src int, in []byte) (length int, taken bool) {
	if s.Request() != nil || s.box.comm.isTroubled() {
		return 0, false
	}
	status, taken := s.box.take(recvOp, src, s.Tag, Buffer{Bytes: in})
	return status.Count, taken
}

// transfer is a step for the messages that need ops.
func (s *stepper) transfer(sends, recvs []collective.Part) error {
	if err := s.Err(); err != nil {
		return err
	}
	for _, part := range recvs {
		s.start(recvOp, part, false)
	}
	for _, part := range sends {
		s.start(sendOp, part, len(sends)+len(recvs) > 1)
	}
	s.Posted = true
	// Once one fails, the others must not wait for a rank that waits for this one.
	pending, failure := s.outcome(recvs)
	for pending > 0 && failure == nil && s.awaitOne() == nil {
		pending, failure = s.outcome(recvs)
	}
	if pending > 0 {
		// The step fails even if these go through after all, as aborting may tell other ranks so.
		if failure == nil {
			failure = errs.Canceled(s.Context.Err())
		}
		for _, r := range s.requests {
			r.op.abort(failure)
		}
		s.box.comm.engine.completeRequests(s.Context, s.requests)
	}
	for _, r := range s.requests {
		s.box.comm.engine.sites.Stepped(len(r.op.buf))
		_, _ = r.op.release() // outcome has seen it
	}
	s.requests = s.requests[:0]
	return failure
}

func (s *stepper) start(kind opKind, part collective.Part, busy bool) {
	e := s.box.comm.engine
	o := e.newOp(kind, s.box, part.Rank, s.Tag, Buffer{Bytes: part.Bytes})
	o.blocking, o.busy, o.sum = s.Request() == nil || s.Request().Awaited(), busy, part.Sum
	if part.AnyLength {
		o.limit = collective.MaxBundle
	}
	s.requests = append(s.requests, Request{o, o.generation})
	switch {
	case s.box.comm.isTroubled() && s.Err() != nil:
		o.finish(s.Err()) // Starting the one before has brought a notice, which aborts only what is pending.
	case o.blocking || len(o.buf) <= smallLimit:
		o.start()
	default:
		o.startLong()
	}
}

// awaitOne waits until another of the step's messages is done, or the context ends.
func (s *stepper) awaitOne() error {
	e := s.box.comm.engine
	if s.Request() == nil {
		return e.awaitRequests(s.Context, s.requests, 1)
	}
	// A helper does not enlist, which would tell the selector that this rank has stopped computing.
	w := e.sched.NewWaiter(1)
	for _, r := range s.requests {
		if r.pending() {
			r.op.waiters = append(r.op.waiters, w)
		}
	}
	e.sched.Rest(w, s.Request())
	for _, r := range s.requests {
		r.op.waiters = r.op.waiters[:0]
	}
	e.sched.Release(w)
	return nil
}

// outcome returns how many of the step's messages are under way, and the first failure.
func (s *stepper) outcome(recvs []collective.Part) (pending int, failure error) {
	for i, r := range s.requests {
		switch o := r.op; {
		case !o.done:
			pending++
		case failure != nil:
		case o.kind == recvOp:
			failure = o.settle(&recvs[i])
		default:
			failure = o.err
		}
	}
	return pending, failure
}

// settle returns the outcome of a part's receive, which is done.
func (o *op) settle(part *collective.Part) error {
	if o.err != nil && !errors.Is(o.err, errs.ErrTruncated) {
		return o.err
	}
	return part.Settle(o.buf, o.status.Count)
}

// Mappable implements collective.Link.
func (s *stepper) Mappable(b []byte) bool {
	e := s.box.comm.engine
	e.sched.Lock()
	defer e.unlock()
	return e.shared(b)
}
