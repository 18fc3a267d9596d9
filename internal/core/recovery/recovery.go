// Package recovery runs the agreements of one communicator, which are what Agree and Shrink are made of.
//
// They travel as control records, outside the mailboxes, so they work when those are revoked or
// broken. They are numbered apart from the other collectives, since after a failure ranks have made
// different numbers of those. Every method needs the scheduler's lock.
package recovery

import (
	"context"
	"errors"
	"fmt"

	"github.com/tryst/tryst/internal/core/agreement"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/failure"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/wire"
)

// maxOpen bounds the agreements that cancelled calls have left running.
const maxOpen = 16

// ErrLeftOut is the cause in the error of a rank that is excluded.
var ErrLeftOut = errors.New("the other ranks have taken this one for dead")

// A Comm is a communicator, as its Agreements see it.
type Comm interface {
	Rank() int
	Size() int
	WorldRank(rank int) int
	RankOf(world int) (rank int, isMember bool)
	// Gone reports whether a member has died or left. If not, Advance will follow when it does.
	Gone(rank int) bool
	// Dead lists the members known to have died.
	Dead() []int
	// Send sends a member a list of members, and then a record.
	Send(rank int, members []byte, record *wire.Control)
	// Down ends the link to a rank of the world.
	Down(world int, err error)
}

// Agreements are those of one communicator.
type Agreements struct {
	comm     Comm
	sched    *sched.Scheduler
	failures *failure.Detector
	closed   bool

	entered uint64               // The rank has voted in this many.
	open    map[uint64]*decision // These are not over.
	early   map[uint64][]arrival // These messages are about later ones.
	earlyOf map[int]int          // It counts those by their senders.
	dead    map[int]bool         // An agreement has taken these members for dead.
}

// An arrival is a message from a rank of the world.
type arrival struct {
	from    int
	message agreement.Message
}

// New returns the Agreements of a communicator, which need not have its members yet.
func New(comm Comm, scheduler *sched.Scheduler, failures *failure.Detector) *Agreements {
	return &Agreements{
		comm: comm, sched: scheduler, failures: failures,
		open: map[uint64]*decision{}, early: map[uint64][]arrival{}, earlyOf: map[int]int{}, dead: map[int]bool{},
	}
}

// AgreedDead reports whether an agreement has taken a member for dead.
func (a *Agreements) AgreedDead(rank int) bool { return a.dead[rank] }

// Undecided yields the number of each agreement that is not over, and whether a call waits for it.
func (a *Agreements) Undecided(yield func(number int, blocked bool) bool) {
	for _, d := range list.ByKey(a.open) {
		if !yield(int(d.number), d.waiter != nil) {
			return
		}
	}
}

// Advance follows the departure of a member.
func (a *Agreements) Advance() {
	for _, d := range list.ByKey(a.open) {
		d.advance()
	}
}

// Abandon ends the part that a rank plays, because it is excluded or has closed the communicator.
func (a *Agreements) Abandon(closed bool) {
	a.closed, a.early, a.earlyOf = a.closed || closed, nil, nil
	for _, d := range list.ByKey(a.open) {
		d.release()
	}
}

// Decide votes, and waits for the result. If ctx ends first the vote stands, and the engine goes on
// playing this rank's part. So it does if two calls overlap, which leaves their order open: then both
// give overlapped, and the later one votes with the flags of veto too.
func (a *Agreements) Decide(ctx context.Context, vote agreement.Value, veto uint8, overlapped error) (agreement.Value, error) {
	leftOut := &errs.PeerError{Rank: a.comm.Rank(), Err: ErrLeftOut}
	switch {
	case a.closed:
		return vote, errs.ErrClosed
	case a.failures.SelfExcluded():
		return vote, leftOut
	case a.open[a.entered+1-maxOpen] != nil:
		return vote, fmt.Errorf("%w: %d cancelled agreements still wait for other ranks", errs.ErrLimit, maxOpen)
	}
	a.entered++
	d := &decision{Agreements: a, number: a.entered, waiter: a.sched.NewWaiter(1)}
	for _, other := range a.open {
		if other.waiter != nil {
			other.overlapped, d.overlapped = true, true
			other.release()
			d.release()
			vote.Flags |= veto
		}
	}
	d.start(vote)
	ended := a.sched.Await(ctx, d.waiter)
	a.sched.Release(d.waiter)
	d.waiter = nil

	result, included := d.machine.Decision()
	switch open := a.open[d.number] != nil; {
	case open && a.closed:
		return result, errs.ErrClosed
	case d.overlapped:
		return result, overlapped
	case open && !a.failures.SelfExcluded():
		return result, errs.Canceled(ended)
	case open || !included || a.dead[a.comm.Rank()]:
		return result, leftOut
	}
	return result, nil
}

// Receive takes the record that send has made, and the list that came before it, from a rank of the world.
func (a *Agreements) Receive(from int, list []byte, record *wire.Control) error {
	members, ok := agreement.DecodeMembers(list)
	if !ok || record.Length > int(agreement.Commit) {
		return errs.ErrMalformed
	}
	m := arrival{from, agreement.Message{
		Step: agreement.Step(record.Length), Ballot: record.Offset, Value: agreement.Value{Flags: uint8(record.Tag), Members: members},
	}}
	switch d := a.open[record.Seq]; {
	case a.closed || a.failures.SelfExcluded(): // The sender hears of that.
	case m.message.Step == agreement.Passed: // A link has ended too early for either end to report a death.
		a.failures.ExcludeSelf()
	case record.Seq > a.entered:
		// Until this rank votes, a peer can only vote or call it to attend.
		a.earlyOf[from]++
		if a.earlyOf[from] > 2*maxOpen {
			return errs.ErrOverLimit
		}
		a.early[record.Seq] = append(a.early[record.Seq], m)
	case d != nil:
		d.receive(m)
		d.advance()
	case m.message.Step != agreement.Commit:
		if rank, isMember := a.comm.RankOf(from); isMember {
			a.send(rank, record.Seq, agreement.Message{Step: agreement.Commit})
		}
	}
	return nil
}

func (a *Agreements) send(rank int, number uint64, m agreement.Message) {
	if a.dead[rank] {
		a.failures.AgreedDead(a.comm.WorldRank(rank)) // Otherwise it could take a Commit for that of its own proposal.
	}
	a.comm.Send(rank, agreement.EncodeMembers(m.Value.Members), &wire.Control{
		Kind: wire.Agreement, Seq: number, Length: int(m.Step), Offset: m.Ballot, Tag: uint32(m.Value.Flags),
	})
}
