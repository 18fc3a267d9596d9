package sim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tryst/tryst/internal/core/errs"
)

// The model is MPI's matching said as plainly as possible, by searching the whole history
// for every question. However messages and receives interleave, each receive, in the
// order posted, gets the first message from its sender that it accepts and that no earlier
// receive has got. The rest is what cancels, closes and deaths excuse.

// judge returns the first rule that the history breaks.
func (h *history) judge() error {
	for _, c := range h.calls {
		if c.ended == never {
			continue
		}
		var err error
		switch {
		case errors.Is(c.err, errs.ErrInvalid) && c.kind == collectiveCall && (c.canceled < c.ended || h.some(c.overlaps)):
		case c.began > c.group.left(c.rank) && !errors.Is(c.err, errs.ErrClosed):
			err = errors.New("it began after Close")
		case c.kind != agreement && c.began > c.group.seats[c.rank].revoked && !errors.Is(c.err, errs.ErrRevoked) && !errors.Is(c.err, errs.ErrClosed):
			err = errors.New("it began after a revocation")
		case !c.succeeded():
			err = h.judgeFailure(c)
		case c.sends():
			err = h.judgeSend(c)
		case c.seeks():
			err = h.judgeMatch(c)
		default:
			err = h.judgeCollective(c)
		}
		if err != nil {
			return fmt.Errorf("%v ended with %v, but %w", c, c.err, err) //nolint:errorlint // the call's error is no cause
		}
	}
	return h.judgeStalls()
}

func (h *history) judgeMatch(r *call) error {
	m := r.partner
	switch {
	case !r.accepts(m):
		return fmt.Errorf("it does not accept %v", m)
	case r.kind == probe && m.partner != nil && m.partner.began < r.began:
		return fmt.Errorf("it saw %v, which belonged to %v", m, m.partner)
	case r.kind == probe && h.deliveredWhole(m) && m.partner == nil && r.group.seats[r.rank].drained && !h.mayBeTaken(m, never):
		return fmt.Errorf("%v, which it saw, was never received", m)
	case r.kind == receive && m.ended != never && !m.succeeded() && !h.cutShort(m):
		return fmt.Errorf("it got %v, which ended with: %w", m, m.err)
	}
	// A probe looks when its message comes, and by then later receives may have been posted.
	posted := r.began
	if r.kind == probe {
		posted = r.ended
	}
	for _, c := range h.calls {
		switch {
		case c.began < m.began && c.rank == m.rank && r.accepts(c) && !h.outOfTheWay(c, r, posted):
			return fmt.Errorf("it got %v before %v", m, c)
		case c.began < r.began && c.kind == receive && c.accepts(m) && !h.occupied(c, r.ended):
			return fmt.Errorf("it got %v, which the earlier %v was waiting for", m, c)
		}
	}
	return nil
}

// deliveredWhole reports whether a message that a probe sees has surely come with its bytes.
func (h *history) deliveredWhole(m *call) bool {
	return m.kind == send && m.size <= smallLimit && h.withinBudget(m, 0)
}

// cutShort reports whether a send may have failed for want of the news that it was received.
func (h *history) cutShort(m *call) bool {
	world := m.group.world
	if _, _, ok := m.blames(); ok {
		// A receiver that leaves in good order has first sent all that its senders wait for.
		f := h.fates[m.peer]
		return h.severed || h.going(world, m.peer) < m.ended && (f.died < m.ended || f.hurried)
	}
	return errors.Is(m.err, errs.ErrClosed) && world.leaving(m.rank) < m.ended
}

// outOfTheWay reports whether r may pass over m for a later message.
func (h *history) outOfTheWay(m, r *call, posted moment) bool {
	switch {
	case m.partner != nil:
		return m.partner.began < posted
	case h.mayBeTaken(m, posted):
		return true
	case !m.succeeded() && h.abortable(m, r.ended):
		return true
	}
	// Lost with its sender, it fails a receive that names that sender. Wildcards may skip it.
	return h.mayBeLost(m) && !h.deliveredWhole(m) &&
		h.some(func(c *call) bool { return c.peer == anySource && c.began <= posted && c.accepts(m) })
}

// mayBeTaken reports whether a receive from before then may have had m, and not said so.
func (h *history) mayBeTaken(m *call, before moment) bool {
	return h.some(func(r *call) bool {
		if r.kind != receive || r.began >= before || r.ended < m.began || r.succeeded() || !r.accepts(m) {
			return false
		}
		if rank, _, ok := r.blames(); ok {
			return rank == m.rank && (h.mayBeLost(m) || !m.succeeded())
		}
		return r.ended == never || errors.Is(r.err, errs.ErrClosed) && r.group.world.leaving(r.rank) < r.ended
	})
}

// occupied reports whether a receive may have been out of the queue by then.
func (h *history) occupied(r *call, by moment) bool {
	if r.succeeded() {
		return r.partner.began < by
	}
	// One that fails with its sender, or with its own rank, may have been matched long before.
	_, _, blames := r.blames()
	return r.ended == never || h.abortable(r, by) || (blames || errors.Is(r.err, errs.ErrClosed)) &&
		h.some(func(m *call) bool { return m.began < by && m.partner == nil && r.accepts(m) })
}

// abortable reports whether a call that did not succeed had a reason to give up by then.
func (h *history) abortable(c *call, by moment) bool {
	if h.severed || min(c.canceled, c.group.leaving(c.rank), c.group.revoked) < by || errors.Is(c.err, errs.ErrLimit) {
		return true
	}
	if c.peer != anySource {
		return h.going(c.group, c.peer) < by
	}
	return !c.others(func(rank int) bool { return h.going(c.group, rank) > by })
}

func (h *history) judgeSend(m *call) error {
	switch {
	case m.kind == syncSend && (m.partner == nil || m.partner.began > m.ended) && !h.mayBeTaken(m, m.ended) && !h.offered(m):
		return errors.New("no receive had matched it")
	case m.partner == nil && m.group.seats[m.peer].drained && !h.mayBeLost(m) && !h.mayBeTaken(m, never):
		return errors.New("it was never received")
	}
	return nil
}

// offered reports whether a receive may have claimed m by an RTR, and then closed its world.
func (h *history) offered(m *call) bool {
	return h.some(func(r *call) bool {
		return r.accepts(m) && r.began < m.ended && !r.succeeded() && r.group.world.leaving(r.rank) < min(r.ended, m.ended)
	})
}

// judgeFailure finds the cause that an error claims.
func (h *history) judgeFailure(c *call) error {
	g, justified := c.group, false
	switch rank, exited, blames := c.blames(); {
	case c.kind == collectiveCall && h.brokenElsewhere(c):
		justified = true
	case blames:
		return h.judgeBlame(c, rank, exited)
	case errors.Is(c.err, errs.ErrCanceled):
		justified = c.canceled < c.ended
	case errors.Is(c.err, errs.ErrClosed):
		justified = g.leaving(c.rank) < c.ended
	case errors.Is(c.err, errs.ErrRevoked):
		justified = g.revoked < c.ended && c.kind != agreement
	case errors.Is(c.err, errs.ErrLimit):
		justified = !c.sends() && !c.others(func(rank int) bool { return !h.flooded(c, rank, c.ended) }) || h.flooded(c, c.rank, c.ended)
	}
	if !justified {
		return errors.New("nothing had caused that")
	}
	return nil
}

// flooded reports whether a sender may, by then, have had too many unreceived messages for c's
// rank: more than the limit, or more than its share once all senders have used up the reserve.
func (h *history) flooded(c *call, sender int, by moment) bool {
	if c.seeks() && c.peer != anySource && c.peer != sender {
		return false
	}
	count, fromAll := 0, 0
	for _, m := range h.calls {
		n := 0
		if m.began < by && m.sends() && m.peer == c.rank && (m.partner == nil || m.partner.ended > c.began) {
			n = 1
		} else if m.kind == collectiveCall {
			n = 2 * 4 // a step has two pieces at most, and few steps go to the same rank
		}
		fromAll += n
		if m.rank == sender {
			count += n
		}
	}
	return count > h.envelopes || count > h.share() && fromAll > 2*h.envelopes
}

func (h *history) judgeBlame(c *call, rank int, exited bool) error {
	g, f := c.group, h.fates[rank]
	switch {
	case c.kind == agreement && rank != c.rank:
		return errors.New("agreements outlive other ranks")
	case c.kind == agreement && h.oneCut(g, c.ended) && !slices.Contains(h.cuts[0][:], rank):
		return errors.New("its own links were whole")
	case h.severed:
	case c.kind == agreement:
		return errors.New("no link had failed")
	case c.kind <= probe && c.peer != anySource && c.peer != rank:
		return errors.New("it names another rank")
	case h.going(g, rank) > c.ended:
		return fmt.Errorf("rank %d was still there", rank)
	case !exited && f.died > c.ended && !f.hurried:
		return fmt.Errorf("rank %d had left in good order", rank)
	case exited && g.leaving(rank) > c.ended && !h.anyExit(g.world, c.ended):
		return fmt.Errorf("rank %d had died, and no rank had left", rank)
	case c.peer != anySource || c.others(func(rank int) bool { return h.going(g, rank) < c.ended }):
	case h.some(func(m *call) bool { return m.rank == rank && c.accepts(m) && m.partner == nil && !h.deliveredWhole(m) }):
		// It may have been matched with a message that was then lost.
	case exited:
		return errors.New("an exit fails no wildcard while other ranks remain")
	case h.some(func(earlier *call) bool {
		dead, exited, ok := earlier.blames()
		return ok && !exited && dead == rank && earlier.kind <= probe && earlier.rank == c.rank && earlier.ended < c.began
	}):
		return errors.New("that death was known before it began")
	}
	return nil
}

// anyExit reports whether a rank had begun to close. After that, one that is found
// missing with no word of its death counts as having left too.
func (h *history) anyExit(world *group, by moment) bool {
	for _, rank := range world.members {
		if world.leaving(rank) < by {
			return true
		}
	}
	return false
}

// brokenElsewhere reports whether a collective fails because another call has.
func (h *history) brokenElsewhere(c *call) bool {
	return h.some(func(other *call) bool {
		broke := other.kind == agreement || other.kind == collectiveCall && other.tag <= c.tag
		return other != c && other.group == c.group && broke && !other.succeeded() &&
			(other.canceled < c.ended || errors.Is(other.err, errs.ErrLimit) || h.some(other.overlaps))
	})
}

// counterpart returns a rank's call in the same collective or agreement as c, or nil.
func (h *history) counterpart(c *call, rank int) *call {
	for _, other := range h.calls {
		if other.rank == rank && other.group == c.group && other.kind == c.kind && other.tag == c.tag {
			return other
		}
	}
	return nil
}

func (h *history) judgeCollective(c *call) error {
	vetoed := false
	for _, rank := range c.group.members {
		other := h.counterpart(c, rank)
		absent := other == nil || other.began > c.ended
		vetoed = vetoed || !absent && !other.vote
		switch {
		case c.kind == collectiveCall:
			if absent && !c.partial {
				return fmt.Errorf("rank %d had not begun it", rank)
			}
		case h.severed:
			if !absent && other.succeeded() && other.result != c.result && h.oneCut(c.group, max(c.ended, other.ended)) {
				return fmt.Errorf("it gave %s, and %s on rank %d, with one link cut", c.result, other.result, rank)
			}
		case absent && h.going(c.group, rank) > c.ended:
			return fmt.Errorf("rank %d had not voted", rank)
		case absent:
		case other.succeeded() && other.result != c.result:
			return fmt.Errorf("it gave %s, and %s on rank %d", c.result, other.result, rank)
		case c.result == "true" && !other.vote && (other.succeeded() || h.going(c.group, rank) > c.ended):
			return fmt.Errorf("it gave true against the vote of rank %d", rank)
		}
	}
	if c.result == "false" && !vetoed {
		return errors.New("it gave false, which nobody had voted")
	}
	if c.kind == collectiveCall && h.some(func(earlier *call) bool {
		// One that was still pending may have failed since.
		return earlier.precedes(c) && earlier.err != nil && (!earlier.started && !c.started || earlier.ended < c.began)
	}) {
		return errors.New("an earlier one had failed")
	}
	return nil
}
