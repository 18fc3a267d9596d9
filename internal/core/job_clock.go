package core

import (
	"context"
	"math/bits"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/internal/wire"
)

// The job's clock is rank 0's CLOCK_MONOTONIC. A rank reads it from its parent in a tree of
// the overlay's links. Every rank answers, whether it records or not, once it knows the time itself.
type jobClock struct {
	epoch     time.Duration // CLOCK_MONOTONIC less the machine's time
	exact     bool          // that is the job's clock
	parent    peerClock
	inherited time.Duration // the parent's own uncertainty
	asked     time.Duration // when; 0 unless an answer is due
	readings  int
	children  []*peer // that wait for an answer
}

const clockReadings = 8

func (c *jobClock) known() bool { return c.exact || c.readings == clockReadings }

func (e *Engine) clockParent() *peer { return e.peer(e.rank &^ (1 << (bits.Len(uint(e.rank)) - 1))) }

// AlignClock reads the job's clock. If ctx ends first, that goes on unwaited for.
func (e *Engine) AlignClock(ctx context.Context) {
	e.sched.Lock()
	defer e.unlock()
	e.askTime()
	_ = e.sched.AwaitCondition(ctx, func() bool { return e.clock.known() || e.clockParent().departure != nil }) // the trace tells
}

func (e *Engine) askTime() {
	if c := &e.clock; !c.known() && c.asked == 0 && !e.closing {
		c.asked = e.now()
		e.clockParent().post(&wire.Control{Kind: wire.AskTime})
	}
}

func (p *peer) onAskTime() {
	if c := &p.engine.clock; !slices.Contains(c.children, p) {
		c.children = append(c.children, p)
	}
	p.engine.passTimeOn()
}

func (p *peer) onTime(answer *wire.Control) error {
	e, c := p.engine, &p.engine.clock
	if c.asked == 0 || p != e.clockParent() {
		return errs.ErrMalformed
	}
	c.parent.drifts = true
	c.parent.observe(c.asked, time.Duration(answer.Length), e.now())
	c.inherited, c.asked, c.readings = min(time.Duration(answer.Offset), trace.Unaligned), 0, c.readings+1
	e.passTimeOn()
	return nil
}

// passTimeOn answers the children, or else takes the next step towards that.
func (e *Engine) passTimeOn() {
	if e.askTime(); !e.clock.known() || e.closing {
		return
	}
	for _, p := range e.clock.children {
		now := e.now()
		offset, uncertainty := e.jobTime(now)
		p.post(&wire.Control{Kind: wire.Time, Length: int(max(now+offset, 0)), Offset: int(uncertainty)})
	}
	e.clock.children = nil
}

// jobTime returns how far the job's clock is ahead of the machine's, and how wrong that may be by now.
func (e *Engine) jobTime(now time.Duration) (offset, uncertainty time.Duration) {
	switch c := &e.clock; {
	case c.exact:
		return c.epoch, 0
	case c.readings == 0:
		return c.epoch, trace.Unaligned
	default:
		return c.parent.offset, c.inherited + c.parent.uncertainty(now)
	}
}
