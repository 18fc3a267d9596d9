package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/list"
)

// A sender is stalled if it has more to send and the budget (credit.go) has no envelope for it.
// A receive that waits for one of its later messages lets it use the reserve. If that does not
// help, the receive goes on waiting while the program works off the earlier messages. It gives
// ErrLimit only once the program is blocked on it, and has received none of them for stallPatience.
const (
	// reviewEvery is the time from a change that matters to stalled senders to the next review.
	reviewEvery = 20 * time.Millisecond
	// stallPatience has to outlast the pauses of another goroutine that receives.
	stallPatience = 5 * time.Second
)

// stalls is what an engine knows of all its senders together.
type stalls struct {
	held      int           // unreceived messages, from all senders
	stalled   int           // senders
	reviewAt  time.Duration // 0 unless a review is due
	eased     bool          // since the last review, a sender past its share has been relieved
	stuckFrom time.Duration // the last review that found it so
}

// onStalled learns that the peer has more to send and no envelopes left.
func (p *peer) onStalled() {
	if p.seen < p.granted {
		return // it has crossed a grant
	}
	p.setStalled(true)
	p.returnCredit()
	p.engine.reviewStallsSoon()
}

func (p *peer) setStalled(stalled bool) {
	switch e := p.engine; {
	case stalled && !p.stalled:
		e.stalls.stalled++
		p.job.stalled++
		p.job.watchClock()
		e.stalls.eased = true // so that patience counts from now at the earliest
	case !stalled && p.stalled:
		e.stalls.stalled--
		p.job.stalled--
	}
	p.stalled = stalled
}

// want lets a stalled sender use the reserve until the next review, or a little longer.
func (p *peer) want() {
	p.wantedUntil = p.engine.now() + 2*reviewEvery
	p.returnCredit()
}

func (p *peer) isWanted() bool { return p.wantedUntil != 0 && p.engine.now() < p.wantedUntil }

// relieved is told that the program has received a message of a sender that is past its share.
func (e *Engine) relieved() {
	e.stalls.eased = true
	e.reviewStallsSoon()
}

func (e *Engine) reviewStallsSoon() {
	if e.stalls.stalled > 0 && e.stalls.reviewAt == 0 {
		e.stalls.reviewAt = e.now() + reviewEvery
		e.sched.Interrupt()
	}
}

// reviewStalls grants what has become possible or necessary, and fails the receives that are stuck.
func (e *Engine) reviewStalls() {
	if e.stalls.reviewAt == 0 || e.now() < e.stalls.reviewAt {
		return
	}
	eased := e.stalls.eased
	e.stalls.reviewAt, e.stalls.eased = 0, false
	if eased {
		e.stalls.stuckFrom = e.now()
	}
	behind := map[*op]int{} // the rank whose stall holds up each receive
	var ops []*op
	for _, j := range e.timed.AppendTo(nil) {
		for _, p := range j.inOrder {
			if p.stalled {
				p.returnCredit()
			}
		}
		for _, c := range list.ByKey(j.comms) {
			ops = append(ops, c.reviewReceives(eased, behind)...)
		}
	}
	stuck := blockedOn(ops)
	if eased || len(stuck) > 0 {
		e.reviewStallsSoon()
	}
	if e.now()-e.stalls.stuckFrom < stallPatience {
		return
	}
	for _, o := range stuck {
		o.abort(fmt.Errorf("%w: rank %d cannot send until some of the %d unreceived messages at this rank are received",
			errs.ErrLimit, behind[o], e.stalls.held))
	}
}

// reviewReceives opens the reserve to the senders that c's receives wait for. It returns the
// receives that only senders which are still stalled could serve, and enters them in behind.
func (c *Comm) reviewReceives(eased bool, behind map[*op]int) (ops []*op) {
	if c.job.stalled == 0 {
		return nil
	}
	receives := c.unmatched()
	anyBehind := NoRank
	// While the program works off a flood, the budget will serve a wildcard sooner or later.
	if !eased && slices.ContainsFunc(receives, func(o *op) bool { return o.rank == AnySource }) {
		anyBehind = c.wantAll()
	}
	for _, o := range receives {
		rank := anyBehind
		if o.rank != AnySource {
			if o.peer.stalled {
				o.peer.want()
			}
			rank = o.rank
			if !o.peer.stalled {
				continue
			}
		}
		if rank != NoRank && o.cause == nil {
			ops, behind[o] = append(ops, o), rank
		}
	}
	return ops
}

// wantAll opens the reserve to every stalled member. If no other is left that could send, it
// returns one of them, and otherwise NoRank.
func (c *Comm) wantAll() (stalled int) {
	stalled, free := NoRank, false
	for rank, m := range c.members {
		p := c.job.peers[int(m.world)]
		if p != nil && p.stalled && !m.left {
			p.want()
		}
		switch {
		case m.left || c.job.failures.Death(int(m.world)) != nil || p != nil && p.departure != nil:
		case p != nil && p.stalled:
			stalled = rank
		case rank != c.rank:
			free = true
		}
	}
	if free {
		return NoRank
	}
	return stalled
}

// blockedOn returns those of the ops for which some goroutine waits, with no others that would do.
func blockedOn(ops []*op) []*op {
	counts := map[*sched.Waiter]int{}
	for _, o := range ops {
		for _, w := range o.waiters {
			counts[w]++
		}
	}
	return slices.DeleteFunc(ops, func(o *op) bool {
		return !o.blocking && !o.needed && o.signal == nil &&
			!slices.ContainsFunc(sched.Blocking(o.waiters), func(w *sched.Waiter) bool { return counts[w] > w.Spare })
	})
}
