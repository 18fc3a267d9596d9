package core

import (
	"context"
	"slices"

	"github.com/tryst/tryst/internal/core/callsite"
	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/rounds"
	"github.com/tryst/tryst/internal/core/sched"
)

// Collective is rounds.Queue.Run. Describe is called only if the ranks check each other.
func (c *Comm) Collective(ctx context.Context, invalid error, describe func() collective.Signature, algorithm func(collective.Group) error) error {
	if e := c.engine; e.sites.Records() {
		defer e.leaveCollective(c.beginCollective(), true)
	}
	return c.rounds.Run(ctx, invalid, c.signature(describe), algorithm)
}

// StartCollective is Collective for a call that does not block.
func (c *Comm) StartCollective(invalid error, describe func() collective.Signature, algorithm func(collective.Group) error) Request {
	if c == nil {
		return Request{op: withoutComm}
	}
	e, signature := c.engine, c.signature(describe)
	var site *callsite.Call
	if e.sites.Records() {
		site = c.beginCollective()
		defer e.leaveCollective(site, false)
	}
	e.sched.Lock()
	defer e.unlock()
	e.sched.BeginCall()
	defer e.sched.EndCall()
	e.Progress() // Earlier calls may be ready for their next steps.
	o := e.newOp(collectiveOp, &c.collectives, NoRank, c.rounds.NextTag(), Buffer{})
	c.job.collectives++
	o.site, o.observed = site, site != nil
	c.rounds.Start(roundRequest{o}, invalid, signature, algorithm)
	return Request{o, o.generation}
}

func (c *Comm) signature(describe func() collective.Signature) *collective.Signature {
	if c.job.checker == nil {
		return nil
	}
	return located(describe)
}

func located(describe func() collective.Signature) *collective.Signature {
	signature := describe()
	signature.Line = callsite.Here().Line()
	return &signature
}

// isTroubled is a quick test, that is true whenever the collectives are barred.
func (c *Comm) isTroubled() bool { return c.halted || c.rounds.Broken != nil }

// barred returns why o may not wait any more, if that is so.
func (o *op) barred() error {
	if c := o.box.comm; o.box == &c.collectives {
		return c.rounds.Barred(o.tag)
	}
	return o.box.barred()
}

// A roundRequest is a rounds.Request.
type roundRequest struct{ *op }

func (r roundRequest) Finish(err error) {
	r.box.comm.job.collectives--
	r.finish(err)
}

func (r roundRequest) Awaited() bool {
	return r.needed || slices.ContainsFunc(r.waiters, func(w *sched.Waiter) bool { return w.Spare == 0 })
}

// A roundsComm is a rounds.Comm.
type roundsComm struct{ *Comm }

func (c roundsComm) Halted() error { return c.messages.barred() }
func (c roundsComm) Silent() bool  { return c.revoked || c.job.phase >= closing }
func (c roundsComm) Spread()       { c.spreadNew() }
func (c roundsComm) Unlock()       { c.engine.unlock() }

func (c roundsComm) Link(call *rounds.Call) collective.Link {
	return &stepper{Call: call, box: &c.collectives}
}

func (c roundsComm) Abort(first, last uint64, cause error) {
	for _, o := range c.pending() {
		if round := c.rounds.Round(o.tag); o.box == &c.collectives && first <= round && round <= last {
			o.abort(cause)
		}
	}
}
