package core

import (
	"context"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/failure"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/wire"
)

// notices are what every member of a communicator must learn: that it is revoked, or
// that its collectives are broken (package rounds). They spread over an overlay of its members, like that of
// package failure, which is connected only when there is one to spread.
type notices struct {
	revoked bool
	told    map[int]bool // the ranks of the world that have been sent the latest
	knowing map[int]bool // those that have sent us the revocation, and so pass it on themselves
}

// revocationPatience is how long the world's Close stays for a neighbour that does not confirm
// a revocation. Such a one is slow or stopped, and will pass it on later.
const revocationPatience = time.Second

// Revoke is engine.Comm.Revoke.
func (c *Comm) Revoke() {
	c.engine.sched.Lock()
	defer c.engine.unlock()
	c.revoke()
}

func (c *Comm) revoke() {
	if c.halted {
		return
	}
	c.halted, c.revoked, c.knowing = true, true, map[int]bool{}
	c.spreadNew()
	c.channels.Halt(c.messages.barred())
	for _, o := range c.pending() {
		o.abort(errs.ErrRevoked)
	}
}

func (p *peer) onRevoked(notice *wire.Control) {
	c := p.job.comms[notice.Context]
	if c == nil {
		return
	}
	c.revoke()
	if c.revoked {
		c.knowing[p.rank] = true
		c.forgetIfClosed()
	}
}

// isRevoking reports whether a neighbour has yet to confirm c's revocation. Until then this rank
// finds a way around those that go, even if it has closed c.
func (c *Comm) isRevoking() (unconfirmed bool) {
	if !c.revoked || c.job.crashed || c.job.phase >= parting || c.job.network == nil {
		return false
	}
	failure.FindNeighbours(c.rank, len(c.members), func(rank int, _ bool) bool {
		if c.knowing[c.WorldRank(rank)] {
			return true
		}
		gone := c.gone(rank)
		unconfirmed = unconfirmed || !gone
		return !gone
	})
	return unconfirmed
}

// awaitRevocations comes before Close ends the links, as a revocation is often a rank's last act.
func (j *Job) awaitRevocations(ctx context.Context) {
	comms, until := list.ByKey(j.comms), j.now()+revocationPatience
	_ = j.sched.AwaitCondition(ctx, func() bool { // Close reports what an ended ctx costs
		for len(comms) > 0 && !comms[0].isRevoking() {
			comms = comms[1:]
		}
		return len(comms) == 0 || j.now() >= until
	})
}

// spreadNew tells the neighbours, and the members that use this rank: they must hear
// before they see it leave, which is often the next thing that it does.
func (c *Comm) spreadNew() {
	c.told = map[int]bool{}
	for _, u := range list.ByKey(c.users) {
		c.tell(u)
	}
	c.spread()
}

// spread tells the neighbours that have not been told.
func (c *Comm) spread() {
	if c.told == nil || c.job.network == nil || (c.closed || c.job.phase >= closing) && !c.isRevoking() {
		return
	}
	failure.FindNeighbours(c.rank, len(c.members), func(rank int, _ bool) bool {
		if c.gone(rank) {
			return false
		}
		c.tell(user{c.members[rank].peer, c.members[rank].context})
		return true
	})
}

func (c *Comm) tell(u user) {
	if c.told == nil || c.told[u.peer.rank] {
		return
	}
	c.told[u.peer.rank] = true
	if c.revoked {
		u.peer.owedRevocation = true
		u.peer.post(&wire.Control{Kind: wire.Revoked, Context: u.context})
		return
	}
	c.rounds.Broken.Context = u.context
	u.peer.post(c.rounds.Broken)
}
