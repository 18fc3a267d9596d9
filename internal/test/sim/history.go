package sim

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/core/errs"
)

// A moment orders what the programs do. No two things share one.
type moment int

const never moment = math.MaxInt

// A history is a run as its programs saw it, and all that the model is told. It holds
// nothing of what went over the links.
type history struct {
	fates  []*fate // by rank
	calls  []*call // in the order begun
	stalls []stall

	promised  int      // bytes of small messages that must not wait; 0 if collectives use some too
	envelopes int      // messages that may go unreceived
	severed   bool     // a link between living ranks failed, so anyone may be taken for dead
	cuts      [][2]int // the ends of those links
}

// A fate is how a rank ended.
type fate struct {
	died    moment
	hurried bool // its Close had a context that ended, or its start failed
	dropped bool // and said that it had dropped messages
	// The ranks with which it shared memory when its process was killed.
	sharedWith []int
}

// A group is a communicator, across its ranks. Here and in calls, ranks are the world's.
type group struct {
	name    string
	world   *group
	parent  *group // that was shrunk to this one
	members []int
	seats   map[int]*seat
	revoked moment // the first Revoke
}

// A seat is one rank's use of a group.
type seat struct {
	comm *core.Comm
	rank int // in the group
	// It may have left since leaving, and has since left.
	leaving, left      moment
	revoked            moment // it has called Revoke, or been told ErrRevoked
	drained            bool   // at the end it received every message that was left
	rounds, agreements int
}

type callKind int

const (
	send callKind = iota
	syncSend
	receive
	probe
	collectiveCall
	agreement
)

// Wildcards.
const (
	anySource = core.AnySource
	anyTag    = core.AnyTag
)

// A call is one send, receive, probe, collective or agreement.
type call struct {
	name    string
	number  int
	kind    callKind
	rank    int
	group   *group
	peer    int
	tag     int // or the number of a collective or agreement
	size    int // of the message, or of the room for one
	shift   uint8
	vote    bool
	partial bool // a collective that may end before every rank has begun it
	started bool // a collective that does not block

	// ended stays never if the rank died first.
	began, canceled, ended moment
	err                    error
	result                 string // of an agreement

	// partner is a receive's message, or a message's receive. A probe is nobody's.
	partner *call
}

func (c *call) String() string {
	spell := func(n int) string {
		if n < 0 {
			return "any"
		}
		return fmt.Sprint(n)
	}
	text := fmt.Sprintf("#%d, rank %d's %s on %s", c.number, c.rank, c.name, c.group.name)
	if c.kind > probe {
		return text
	}
	return fmt.Sprintf("%s (peer %s, tag %s, %d bytes)", text, spell(c.peer), spell(c.tag), c.size)
}

func (c *call) sends() bool { return c.kind <= syncSend }
func (c *call) seeks() bool { return c.kind == receive || c.kind == probe }

// succeeded reports whether the message was transferred, if only in part.
func (c *call) succeeded() bool {
	return c.ended != never && (c.err == nil || c.kind <= probe && (errors.Is(c.err, errs.ErrTruncated) || errors.Is(c.err, errs.ErrMismatch)))
}

// accepts is MPI's rule for whether a receive or probe may have a message.
func (c *call) accepts(m *call) bool {
	return c.seeks() && m.sends() && c.group == m.group && c.rank == m.peer &&
		(c.peer == anySource || c.peer == m.rank) && (c.tag == anyTag || c.tag == m.tag)
}

// precedes reports whether c is an earlier collective than later, of the same rank and group.
func (c *call) precedes(later *call) bool {
	return c.kind == collectiveCall && c.rank == later.rank && c.group == later.group && c.tag < later.tag
}

// overlaps reports whether c and other are blocking collectives that one rank was in at once, on one group.
func (c *call) overlaps(other *call) bool {
	return other.kind == collectiveCall && !c.started && !other.started &&
		(c.precedes(other) && other.began < c.ended || c.kind == other.kind && other.precedes(c) && c.began < other.ended)
}

// blames returns the rank of the world that the call's PeerError names.
func (c *call) blames() (rank int, exited, ok bool) {
	err, ok := errors.AsType[*errs.PeerError](c.err)
	if !ok || err.Rank < 0 || err.Rank >= len(c.group.members) {
		return 0, false, false
	}
	return c.group.members[err.Rank], err.Exited, true
}

// A stall is a time at which nothing more would have happened.
type stall struct {
	at    moment
	waits []*wait
}

// A wait is a blocking call, for one of its calls or for all.
type wait struct {
	calls []*call
	one   bool
}

func (h *history) some(test func(*call) bool) bool { return slices.ContainsFunc(h.calls, test) }

// leaving returns since when a rank may have closed g, by itself or with the world.
func (g *group) leaving(rank int) moment {
	return min(g.seats[rank].leaving, g.world.seats[rank].leaving)
}

// left returns since when it has.
func (g *group) left(rank int) moment { return min(g.seats[rank].left, g.world.seats[rank].left) }

// gone returns since when a rank has been dead, or has left g.
func (h *history) gone(g *group, rank int) moment { return min(h.fates[rank].died, g.left(rank)) }

// going returns since when it may have been.
func (h *history) going(g *group, rank int) moment { return min(h.fates[rank].died, g.leaving(rank)) }

// unreliable reports whether even the sends of a rank that succeeded may be lost.
func (h *history) unreliable(rank int) bool {
	return h.severed || h.fates[rank].died != never || h.fates[rank].dropped
}

// mayBeLost reports whether m need not arrive though its receiver lives.
func (h *history) mayBeLost(m *call) bool {
	f := h.fates[m.rank]
	survives := m.succeeded() && m.ended < f.died && slices.Contains(f.sharedWith, m.peer)
	return h.severed || f.dropped || f.died != never && !survives
}

// oneCut reports whether a single link of g's, or of the job's, is all that had failed by
// then, and some third rank joins its ends.
func (h *history) oneCut(g *group, by moment) bool {
	return len(h.cuts) == 1 && len(g.members) > 2 &&
		!slices.ContainsFunc(g.world.members, func(rank int) bool { return h.going(g.world, rank) < by }) &&
		!slices.ContainsFunc(g.members, func(rank int) bool { return g.leaving(rank) < by })
}

// others reports whether test holds for every member of c's group but c's rank.
func (c *call) others(test func(rank int) bool) bool {
	return !slices.ContainsFunc(c.group.members, func(rank int) bool { return rank != c.rank && !test(rank) })
}
