package core

import "github.com/tryst/tryst/internal/wire"

// notices are what every member of a communicator must learn: that it is revoked, or
// that its collectives are broken (round.go). They spread over its overlay (overlay.go).
type notices struct {
	revoked bool
	broken  *wire.Control // the earliest Broken record sent or received
	told    map[int]bool  // the ranks of the world that have been sent the latest
}

// Revoke is engine.Comm.Revoke.
func (c *Comm) Revoke() {
	c.engine.lock()
	defer c.engine.unlock()
	c.revoke()
}

func (c *Comm) revoke() {
	if c.halted {
		return
	}
	c.halted, c.revoked = true, true
	c.spreadNew()
	c.haltChannels()
	for _, o := range c.pending() {
		o.abort(ErrRevoked)
	}
}

// spreadNew tells the neighbours, and the members that use this rank: they must hear
// before they see it leave, which is often the next thing that it does.
func (c *Comm) spreadNew() {
	c.told = map[int]bool{}
	for _, u := range inOrder(c.users) {
		c.tell(u)
	}
	c.spread()
}

// spread tells the neighbours that have not been told.
func (c *Comm) spread() {
	if c.told == nil || c.engine.closing || c.engine.network == nil {
		return
	}
	findNeighbours(c.rank, len(c.members), func(rank int, _ bool) bool {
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
		u.peer.owedNotice = true
		u.peer.post(&wire.Control{Kind: wire.Revoked, Context: u.context})
		return
	}
	c.broken.Context = u.context
	u.peer.post(c.broken)
}
