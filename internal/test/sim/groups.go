package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/core"
)

// split makes child, which may leave this rank out, from the world.
func (r *rank) split(child *group) {
	p := r.beginCollective("Split", r.world())
	s, color := child.seats[r.id], 0
	if s == nil {
		s, color = new(seat), -1
	}
	r.blocking(0, []*pending{p}, func(ctx context.Context) {
		comm, err := p.comm().Split(ctx, color, s.rank)
		if r.end(p, nil, err); err != nil {
			s.leaving, s.left = p.began, r.tick()
		} else if s.comm = comm; color == 0 && (comm.Rank() != s.rank || !slices.Equal(membersOf(comm), child.members)) {
			r.fail("%v made it rank %d of %v", p.call, comm.Rank(), membersOf(comm))
		}
	})
}

func membersOf(comm *core.Comm) []int {
	members := make([]int, comm.Size())
	for i := range members {
		members[i] = comm.WorldRank(i)
	}
	return members
}

func (r *rank) revoke(g *group) {
	r.note("rank %d revokes %s", r.id, g.name)
	s := g.seats[r.id]
	g.revoked, s.revoked = min(g.revoked, r.tick()), min(s.revoked, r.tick())
	s.comm.Revoke()
}

func (r *rank) beginAgreement(name string, g *group) *pending {
	s := g.seats[r.id]
	s.agreements++
	return r.begin(name, agreement, half{group: g, tag: s.agreements})
}

func (r *rank) agree(g *group, vote bool, patience time.Duration) {
	p := r.beginAgreement("Agree", g)
	p.vote = vote
	r.blocking(patience, []*pending{p}, func(ctx context.Context) {
		result, err := p.comm().Agree(ctx, vote)
		p.result = fmt.Sprint(result)
		r.end(p, nil, err)
	})
}

// shrink returns the new group, or nil if this rank has none.
func (r *rank) shrink(g *group) (child *group) {
	p := r.beginAgreement("Shrink", g)
	r.blocking(0, []*pending{p}, func(ctx context.Context) {
		comm, err := p.comm().Shrink(ctx)
		if err == nil && r.alive() {
			members := membersOf(comm)
			p.result = fmt.Sprint(members)
			child = r.shrunk(p.call, members)
			child.seats[r.id].comm = comm
		}
		r.end(p, nil, err)
	})
	return child
}

// shrunk returns the group that a Shrink has made, which the first rank to return checks.
func (r *rank) shrunk(c *call, members []int) *group {
	for _, other := range r.groups {
		switch {
		case other.parent != c.group:
		case slices.Equal(members, other.members):
			return other
		case !r.fabric.severed:
			r.fail("%v gives %v, and gave %v elsewhere", c, members, other.members)
		}
	}
	for _, id := range c.group.members {
		if other := r.counterpart(c, id); slices.Contains(members, id) && other == nil {
			r.fail("%v includes rank %d, which took no part", c, id)
		} else if !slices.Contains(members, id) && r.going(c.group, id) == never && !r.fabric.severed {
			r.fail("%v leaves out rank %d, which is alive", c, id)
		}
	}
	if !slices.IsSorted(members) {
		r.fail("%v puts the ranks in the order %v", c, members)
	}
	child := r.newGroup(fmt.Sprint("group ", len(r.groups)), members)
	child.parent = c.group
	return child
}

// review is what a rank does once all is quiet: it must know of every death and revocation,
// and receives the messages that are left.
func (r *rank) review() {
	known := r.world().seats[r.id].comm.Failed()
	for _, other := range r.ranks {
		switch listed := slices.Contains(known, other.id); {
		case r.fabric.severed:
		case listed && other.alive() && !other.hurried:
			r.fail("rank %d takes rank %d for dead", r.id, other.id)
		case !listed && !other.alive() && !r.anyExit(r.world(), never):
			r.fail("rank %d has not learned of the death of rank %d", r.id, other.id)
		}
	}
	for _, g := range r.groups {
		if s := g.seats[r.id]; s != nil && s.comm != nil && s.leaving == never {
			r.drain(g)
		}
	}
}

func (r *rank) drain(g *group) {
	for losses := 0; ; {
		c := r.iprobe(half{group: g, peer: anySource, tag: anyTag})
		if _, _, blames := c.blames(); blames && losses < len(r.inbound) {
			losses++ // each message that was lost fails one wildcard
			continue
		}
		if c.partner == nil {
			break
		}
		_ = r.recv(half{group: g, peer: c.partner.rank, tag: c.partner.tag, size: c.partner.size}, 0) // the model judges it
	}
	s := g.seats[r.id]
	r.history.severed = r.fabric.severed
	if s.drained = s.revoked == never; s.drained && r.revocationDue(g, r.tick()) {
		r.fail("rank %d has not learned that %s is revoked", r.id, g.name)
	}
}
