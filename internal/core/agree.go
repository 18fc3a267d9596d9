package core

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tryst/tryst/internal/core/agreement"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/wire"
)

// Agreements travel as control records, outside the mailboxes, so they work when those
// are revoked or broken. They are numbered apart from the other collectives, since after
// a failure ranks have made different numbers of those.
type agreements struct {
	entered uint64               // how many this rank has voted in
	open    map[uint64]*decision // those of them that are not over
	early   map[uint64][]arrival // messages about later ones
}

// maxOpen bounds the agreements that cancelled calls have left running.
const maxOpen = 16

// A decision is an agreement under way. It is the agreement.Port of its machine.
type decision struct {
	comm       *Comm
	number     uint64
	machine    *agreement.Machine
	waiter     *sched.Waiter // nil once its call has returned
	overlapped bool          // its call has met that of another
}

type arrival struct {
	from    *peer
	message agreement.Message
}

// The flags of a vote.
const (
	votesNo = 1 << iota
	callsAgree
	callsShrink
)

var errLeftOut = errors.New("the other ranks have taken this one for dead")

func (e *Engine) isExcluded() bool { return e.failures.Excluded(e.rank) }

// Agree is engine.Comm.Agree.
func (c *Comm) Agree(ctx context.Context, ok bool) (bool, error) {
	vote := agreement.Value{Flags: callsAgree}
	if !ok {
		vote.Flags |= votesNo
	}
	result, err := c.decide(ctx, vote)
	return err == nil && result.Flags&votesNo == 0, err
}

// Shrink is engine.Comm.Shrink. Each rank's vote is the context of its new communicator.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	child, err := c.engine.reserveComm()
	if err != nil {
		return nil, err
	}
	entry := agreement.Entry{Rank: uint32(c.rank), Word: child.messages.context}
	result, err := c.decide(ctx, agreement.Value{Flags: callsShrink, Members: []agreement.Entry{entry}})
	if err == nil && !slices.Contains(result.Members, entry) {
		err = &errs.PeerError{Rank: c.rank, Err: errLeftOut}
	}
	if err != nil {
		_ = child.Close(ctx) // only the world's can fail
		return nil, err
	}
	var members []member
	for _, s := range result.Members {
		if s.Word != agreement.Died {
			members = append(members, member{world: c.members[s.Rank].world, context: s.Word})
		}
	}
	child.populate(members)
	return child, nil
}

// decide votes, and waits for the result. If ctx ends first the vote stands, and the
// engine goes on playing this rank's part.
func (c *Comm) decide(ctx context.Context, vote agreement.Value) (agreement.Value, error) {
	e := c.engine
	e.sched.Lock()
	defer e.unlock()
	switch {
	case c.closed:
		return vote, errs.ErrClosed
	case e.isExcluded():
		return vote, &errs.PeerError{Rank: c.rank, Err: errLeftOut}
	case c.open[c.entered+1-maxOpen] != nil:
		return vote, fmt.Errorf("%w: %d cancelled agreements still wait for other ranks", errs.ErrLimit, maxOpen)
	}
	// Like other collectives, two at once have no order. Both votes stand, or ranks would wait for them.
	var overlapped bool
	for _, other := range c.open {
		if other.waiter != nil {
			other.overlapped, overlapped = true, true
			other.release()
			vote.Flags |= votesNo
		}
	}
	c.entered++
	w := e.sched.NewWaiter(1)
	d := &decision{comm: c, number: c.entered, waiter: w, overlapped: overlapped}
	d.machine, c.open[d.number] = agreement.New(d, c.rank, len(c.members), vote), d
	for _, m := range c.early[d.number] {
		m.from.earlyMessages--
		d.receive(m)
	}
	delete(c.early, d.number)
	d.advance()
	if overlapped {
		d.release()
	}
	ended := e.sched.Await(ctx, w)
	d.waiter = nil
	e.sched.Release(w)

	switch result, included := d.machine.Decision(); {
	case c.open[d.number] != nil && c.closed:
		return result, errs.ErrClosed
	case d.overlapped:
		c.breakRounds(c.round+1, errOverlapped)
		return result, errOverlapped
	case c.open[d.number] != nil && !e.isExcluded():
		c.breakRounds(c.round+1, errs.Canceled(ended))
		return result, errs.Canceled(ended)
	case c.open[d.number] != nil || !included || c.members[c.rank].agreedDead:
		return result, &errs.PeerError{Rank: c.rank, Err: errLeftOut}
	case result.Flags&(callsAgree|callsShrink) == callsAgree|callsShrink:
		return result, fmt.Errorf("%w: some ranks called Agree, and others Shrink", errs.ErrMismatch)
	default:
		return result, nil
	}
}

func (d *decision) receive(m arrival) {
	c, members := d.comm, m.message.Value.Members
	rank, isMember := c.rankOf(m.from.rank)
	if !isMember || rank == c.rank || len(members) > 0 && int(members[len(members)-1].Rank) >= len(c.members) {
		m.from.Down(errs.ErrMalformed)
		return
	}
	d.machine.Receive(rank, m.message)
}

func (d *decision) advance() {
	c := d.comm
	if c.engine.isExcluded() {
		return
	}
	c.engine.failures.ReportCutOff(func(world int) bool {
		_, isMember := c.rankOf(world)
		return isMember
	})
	if !d.machine.Advance() {
		return
	}
	result, included := d.machine.Decision()
	for _, entry := range result.Members {
		if entry.Word == agreement.Died {
			c.members[entry.Rank].agreedDead = true
			c.engine.failures.AgreedDead(c.WorldRank(int(entry.Rank))) // It must hear before it sees this rank leave, and decides alone.
		}
	}
	if included {
		d.machine.Conclude()
	}
	delete(c.open, d.number)
	d.release()
	if !included || c.members[c.rank].agreedDead {
		c.engine.failures.ExcludeSelf()
	}
}

// release lets the call return.
func (d *decision) release() {
	if d.waiter != nil {
		d.comm.engine.sched.Notify(d.waiter)
	}
}

// abandonAgreements ends the part that a closed communicator, or a rank that is excluded, plays.
func (c *Comm) abandonAgreements() {
	for _, d := range list.ByKey(c.open) {
		d.release()
	}
	for _, messages := range c.early {
		for _, m := range messages {
			m.from.earlyMessages--
		}
	}
	c.early = nil
}

// Gone implements agreement.Port, as do Dead and Send.
func (d *decision) Gone(rank int) bool {
	m := &d.comm.members[rank]
	return m.agreedDead || d.comm.gone(rank) || d.comm.engine.failures.Excluded(m.peer.rank)
}

func (d *decision) Dead() []int { return d.comm.failed() }

func (d *decision) Send(rank int, m agreement.Message) { d.comm.sendAgreement(rank, d.number, m) }

func (c *Comm) sendAgreement(rank int, number uint64, m agreement.Message) {
	p := c.introduce(rank)
	if c.members[rank].agreedDead {
		c.engine.failures.AgreedDead(p.rank) // or it could take a Commit for that of its own proposal
	}
	for part := range slices.Chunk(agreement.EncodeMembers(m.Value.Members), smallLimit) {
		p.send(p.pieceHead(wire.Piece{Kind: wire.Members}), part)
	}
	p.post(&wire.Control{
		Kind: wire.Agreement, Context: c.members[rank].context, Seq: number,
		Length: int(m.Step), Offset: m.Ballot, Tag: uint32(m.Value.Flags),
	})
}

func (p *peer) onMembers(part []byte) error {
	if len(p.members)+len(part) > p.engine.world.Size()*agreement.EntrySize {
		return errs.ErrMalformed
	}
	p.members = append(p.members, part...)
	return nil
}

func (p *peer) onAgreement(record *wire.Control) error {
	members, ok := agreement.DecodeMembers(p.members)
	p.members = nil
	if !ok || record.Length > int(agreement.Commit) {
		return errs.ErrMalformed
	}
	m := arrival{p, agreement.Message{
		Step: agreement.Step(record.Length), Ballot: record.Offset, Value: agreement.Value{Flags: uint8(record.Tag), Members: members},
	}}
	switch c := p.engine.comms[record.Context]; {
	case c == nil || c.closed || p.engine.isExcluded(): // the sender hears of that
	case m.message.Step == agreement.Passed: // a link has ended too early for either end to report a death
		p.engine.failures.ExcludeSelf()
	case record.Seq > c.entered:
		// Until this rank votes, a peer can only vote or call it to attend.
		p.earlyMessages++
		if p.earlyMessages > 2*maxOpen*len(p.engine.comms) {
			return errs.ErrOverLimit
		}
		c.early[record.Seq] = append(c.early[record.Seq], m)
	case c.open[record.Seq] != nil:
		d := c.open[record.Seq]
		d.receive(m)
		d.advance()
	case m.message.Step != agreement.Commit:
		if rank, isMember := c.rankOf(p.rank); isMember {
			c.sendAgreement(rank, record.Seq, agreement.Message{Step: agreement.Commit})
		}
	}
	return nil
}
