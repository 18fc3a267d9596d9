package core

import (
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// How a communicator's members are introduced, and what becomes of its calls when one goes.

// rankOf is the reverse of WorldRank.
func (c *Comm) rankOf(world int) (rank int, isMember bool) {
	if c == c.job.world {
		return world, true
	}
	if c.ranks == nil && c.members != nil {
		c.ranks = make(map[int32]int, len(c.members))
		for rank := range c.members {
			c.ranks[c.members[rank].world] = rank
		}
	}
	rank, isMember = c.ranks[int32(world)]
	return rank, isMember
}

// introduce returns a member's peer. The first time, it connects, and asks to be
// told if the member closes the communicator or its collectives break.
func (c *Comm) introduce(rank int) *peer {
	if p := c.members[rank].peer; p != nil {
		return p
	}
	return c.join(rank)
}

func (c *Comm) join(rank int) *peer {
	m := &c.members[rank]
	m.peer = c.job.peer(int(m.world))
	if rank != c.rank {
		m.peer.connect()
		m.peer.post(&wire.Control{Kind: wire.Join, Context: m.context, Offset: int(c.messages.context)})
	}
	return m.peer
}

func (p *peer) onJoin(join *wire.Control) {
	theirs := uint32(join.Offset)
	c := p.job.comms[join.Context]
	switch {
	case p.job.phase >= closing:
	case c == nil || c.closed:
		p.post(&wire.Control{Kind: wire.Leave, Context: theirs})
	default:
		c.users[p.rank] = user{p, theirs}
		c.tell(c.users[p.rank])
	}
}

func (p *peer) onLeave(leave *wire.Control) {
	if c := p.job.comms[leave.Context]; c != nil {
		if rank, ok := c.rankOf(p.rank); ok {
			c.members[rank].left = true
			for _, o := range c.sends.AppendTo(nil) {
				if o.peer == p && o.queued.Listed() && o.sentBy == rendezvous.Auto {
					o.abort(leftComm.Of(rank)) // its envelope has not gone, so no Refused will come
				}
			}
			c.memberGone(rank, leftComm)
		}
	}
}

// departureOf returns how an introduced member went, or nil.
func (c *Comm) departureOf(rank int) *errs.Departure {
	m := &c.members[rank]
	if m.left {
		return leftComm
	}
	return m.peer.departure
}

// gone reports whether another member takes no further part. If not, it is introduced.
func (c *Comm) gone(rank int) bool {
	return c.job.failures.Death(c.WorldRank(rank)) != nil || c.introduce(rank).state == suspect || c.departureOf(rank) != nil
}

// unmatched returns the receives and probes that wait for a message.
func (c *Comm) unmatched() []*op {
	ops := c.messages.probes.AppendTo(nil)
	return c.collectives.posted.AppendTo(c.messages.posted.AppendTo(ops))
}

// pending returns the ops that an abort could end.
func (c *Comm) pending() []*op { return c.sends.AppendTo(c.unmatched()) }

// memberGone fails the receives that can no longer expect a message.
func (c *Comm) memberGone(rank int, how *errs.Departure) {
	for _, o := range c.unmatched() {
		switch {
		case o.rank == rank && o.peer.state == gone && o.posted.Pending():
			// No answer to a WITHDRAW would come, and none is needed.
			o.box.posted.Remove(&o.posted)
			o.fail(how)
		case o.rank == rank, o.rank == AnySource && !how.Exited:
			o.abort(how.Of(rank))
		}
	}
	c.regroup()
	c.forgetIfClosed()
}

// regroup moves whatever relied on a member that has gone, or seems to have, on to others.
func (c *Comm) regroup() {
	c.failIfAlone()
	c.spread()
	c.agreements.Advance()
}

func (c *Comm) failIfAlone() {
	for _, o := range c.unmatched() {
		if o.rank == AnySource {
			err := c.checkOthersRemain()
			if err == nil {
				return
			}
			o.abort(err)
		}
	}
}

// checkOthersRemain fails if this rank had fellow members and all are gone. It
// keeps one living member introduced, which is enough to notice when that changes.
func (c *Comm) checkOthersRemain() error {
	size, undecided := len(c.members), false
	for step := c.watched + 1; step < size; step++ {
		rank := (c.rank + step) % size
		switch p := c.introduce(rank); {
		case c.departureOf(rank) != nil:
			if !undecided {
				c.watched = step
			}
		case p.state == suspect:
			undecided = true
		default:
			return nil
		}
	}
	if undecided || size == 1 {
		return nil
	}
	// A death says more about why nobody is left than an orderly exit does.
	last := (c.rank + size - 1) % size
	for rank := range c.members {
		if rank != c.rank && !c.departureOf(rank).Exited {
			last = rank
		}
	}
	return c.departureOf(last).Of(last)
}
