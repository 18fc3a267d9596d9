package core

import (
	"slices"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/match"
	"github.com/tryst/tryst/internal/core/planned"
	"github.com/tryst/tryst/internal/core/recovery"
	"github.com/tryst/tryst/internal/core/rounds"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/rendezvous"
)

// A Comm is engine.Comm.
//
// Each rank numbers its own mailboxes, and an envelope carries the receiver's
// number, its context. So ranks need not agree on numbers, and since a context
// exists before any peer learns of it, an unknown one has been closed.
type Comm struct {
	engine  *Engine
	job     *Job
	rank    int
	members []member
	closed  bool
	halted  bool // closed or revoked

	messages, collectives mailbox
	sends                 list.List[*op] // that are pending, in either

	ranks   map[int32]int // of members by world rank, made when first needed
	users   map[int]user  // by world rank
	watched int           // members after this one, in a circle, that are known to be gone
	rounds  rounds.Queue
	notices
	agreements *recovery.Agreements
	channels   *planned.Set
}

type member struct {
	peer    *peer // nil until it is first named
	world   int32
	context uint32 // of its messages; that of its collectives is the next
	left    bool
}

// A user is a member that has named this rank, and so is told what becomes of the communicator.
type user struct {
	peer    *peer
	context uint32
}

// A mailbox is a space in which messages and receives match.
type mailbox struct {
	comm       *Comm
	context    uint32
	posted     match.Posted[*op]
	unexpected match.Unexpected[*message]
	lastWhole  bool // The last message for a long buffer came in one record.
	probes     list.List[*op]
}

// newComm returns a communicator that can hold messages, and has no members yet.
func (j *Job) newComm(node uint64) *Comm {
	c := &Comm{engine: j.Engine, job: j, users: map[int]user{}}
	c.agreements = recovery.New(recoveryComm{c}, &j.sched, j.failures)
	c.messages.comm, c.messages.context = c, j.nextID
	c.collectives.comm, c.collectives.context = c, j.nextID+1
	c.rounds.Init(roundsComm{c}, &j.sched, &j.spare.rounds, node)
	c.channels = j.planned.NewSet(plannedComm{c})
	j.comms[j.nextID] = c
	j.nextID += 2
	return c
}

// populate gives a new communicator its members, among which is this rank.
func (c *Comm) populate(members []member) {
	e := c.engine
	e.sched.Lock()
	defer e.unlock()
	c.members = members
	c.rank = slices.IndexFunc(members, func(m member) bool { return int(m.world) == c.job.rank })
	c.spread() // a faster rank may have revoked it already
}

func (j *Job) mailbox(context uint32) *mailbox {
	c := j.world
	if context > 1 {
		c = j.comms[context&^1]
		if c == nil {
			return nil
		}
	}
	if context&1 == 0 {
		return &c.messages
	}
	return &c.collectives
}

// barred returns why no op may wait in b any more, if that is so.
func (b *mailbox) barred() error {
	switch c := b.comm; {
	case c.closed:
		return errs.ErrClosed
	case c.revoked:
		return errs.ErrRevoked
	}
	return nil
}

// count notes a successful send. Those of collectives are not the program's own.
func (b *mailbox) count(protocol rendezvous.Protocol) {
	if b == &b.comm.messages {
		b.comm.job.totals.sent[protocol]++
	}
}

// Rank is engine.Comm.Rank.
func (c *Comm) Rank() int { return c.rank }

// Size is engine.Comm.Size.
func (c *Comm) Size() int { return len(c.members) }

// WorldRank is engine.Comm.WorldRank.
func (c *Comm) WorldRank(rank int) int {
	if rank < 0 || rank >= len(c.members) {
		return NoRank
	}
	return int(c.members[rank].world)
}

// Transport is engine.Comm.Transport.
func (c *Comm) Transport(rank int) string {
	c.engine.sched.Lock()
	defer c.engine.unlock()
	if rank == c.rank {
		return "self"
	}
	if p := c.job.peers[c.WorldRank(rank)]; p != nil {
		return p.via
	}
	return ""
}

// ForceProtocol changes the rank's protocol setting.
func (c *Comm) ForceProtocol(p rendezvous.Protocol) {
	c.engine.sched.Lock()
	defer c.engine.unlock()
	c.job.forced = p
}
