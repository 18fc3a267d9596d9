package sim

import (
	"fmt"
	"slices"
)

// smallLimit is the length up to which a send does not wait for its receive.
const smallLimit = 8 << 10

// Random programs deadlock, and are then rescued by a cancel. The model tells those
// deadlocks from hangs of the engine: a call hangs if it waits though its end is due.

func (h *history) judgeStalls() error {
	for _, s := range h.stalls {
		for _, w := range s.waits {
			var reasons []string
			for _, c := range w.calls {
				if why := h.due(c, s.at, w.one && len(w.calls) > 1); why != "" {
					reasons = append(reasons, fmt.Sprintf("%v hung at stall %d, though %s", c, s.at, why))
				}
			}
			if len(reasons) == len(w.calls) || w.one && len(reasons) > 0 {
				return fmt.Errorf("%v", reasons)
			}
		}
	}
	return nil
}

// due returns why c must have ended once all that began before now has run its course.
func (h *history) due(c *call, now moment, hasChoice bool) string {
	g := c.group
	switch {
	case c.canceled < now:
		return "it was cancelled"
	case g.left(c.rank) < now:
		return "its communicator was closed"
	case c.kind != agreement && h.revocationDue(g, now):
		return "its communicator was revoked"
	case c.kind > probe:
		return h.collectiveDue(c, now)
	case c.peer != anySource && h.gone(g, c.peer) < now:
		return "its peer had gone"
	case c.peer == anySource && len(g.members) > 1 && c.others(func(rank int) bool { return h.gone(g, rank) < now }):
		return "no other rank was left"
	case c.peer == anySource && !h.severed && !h.anyExit(g.world, now) &&
		!c.others(func(rank int) bool { return h.fates[rank].died < c.began || h.fates[rank].died > now }):
		return "a rank had died since it began"
	case h.severed:
		return ""
	case c.kind == send && c.size <= smallLimit && h.withinBudget(c, now):
		return "it was small, and within the sender's budget"
	case c.kind != probe && c.partner != nil && c.partner.began < now && !h.heldBack(c, c.partner, now, hasChoice):
		return fmt.Sprint("it had matched ", c.partner)
	}
	for _, other := range h.calls {
		if (c.accepts(other) || other.kind == receive && other.accepts(c)) && h.available(other, now) && !h.heldBack(c, other, now, hasChoice) {
			return fmt.Sprint("it could have matched ", other)
		}
	}
	return ""
}

// heldBack reports whether the limit of unreceived messages may keep c from its match. A send then
// waits, and so does a receive if something else could end its wait; any other gives ErrLimit.
func (h *history) heldBack(c, match *call, now moment, hasChoice bool) bool {
	if c.sends() {
		return h.flooded(match, c.rank, now)
	}
	return (c.peer == anySource || hasChoice) && h.flooded(c, match.rank, now)
}

// revocationDue reports whether a rank that is there to pass it on knows of a revocation.
func (h *history) revocationDue(g *group, now moment) bool {
	return !h.severed && slices.ContainsFunc(g.members, func(rank int) bool {
		f, revoked := h.fates[rank], g.seats[rank].revoked
		return revoked < min(now, g.leaving(rank)) && f.died > now && !f.hurried
	})
}

// available reports whether a send or receive was surely waiting to be matched.
func (h *history) available(c *call, now moment) bool {
	switch {
	case c.began > now || h.going(c.group, c.rank) < now && !c.sends():
		return false
	case c.partner != nil:
		return c.partner.began > now
	case c.sends() && (h.mayBeTaken(c, now) || h.unreliable(c.rank)):
		return false
	}
	return c.succeeded() || c.ended != never && !h.abortable(c, now)
}

// withinBudget reports whether m fits the sender's budget, together with its other
// messages that were unreceived at the time. At time 0 it counts all of them.
func (h *history) withinBudget(m *call, now moment) bool {
	bytes, count, fromAll := 0, 0, 0
	for _, c := range h.calls {
		// A message needs an envelope even if its receive is posted, so m always counts.
		if !c.sends() || c.peer != m.peer || now != 0 && c != m && (c.began > now || c.partner != nil && c.partner.began < now) {
			continue
		}
		fromAll++
		if c.rank == m.rank {
			count++
		}
		if c.rank == m.rank && c.size <= smallLimit {
			bytes += c.size
		}
	}
	return bytes <= h.promised && (count <= h.share() || fromAll <= h.envelopes) && h.promised > 0
}

// share is the number of unreceived messages that a sender can count on, whatever others send.
func (h *history) share() int { return (h.envelopes + 1) / 2 }

func (h *history) collectiveDue(c *call, now moment) string {
	if h.some(func(other *call) bool { return c.overlaps(other) && other.began < now }) {
		return "it overlapped another"
	}
	if c.others(func(rank int) bool {
		other := h.counterpart(c, rank)
		return other != nil && other.began < now || h.gone(c.group, rank) < now
	}) {
		return "every rank had begun it, or gone"
	}
	if c.kind == collectiveCall && !h.severed && h.some(func(other *call) bool {
		return other.group == c.group && other.kind == c.kind && other.tag <= c.tag && other.ended < now && other.err != nil &&
			h.going(c.group, other.rank) > now
	}) {
		return "it, or an earlier one, had failed on another rank"
	}
	return ""
}
