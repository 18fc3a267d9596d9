package core

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tryst/tryst/internal/core/agreement"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/recovery"
	"github.com/tryst/tryst/internal/core/rounds"
	"github.com/tryst/tryst/internal/wire"
)

// This file makes Agree and Shrink of the agreements of package recovery.

// The flags of a vote.
const (
	votesNo = 1 << iota
	callsAgree
	callsShrink
)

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
	child, err := c.job.reserveComm()
	if err != nil {
		return nil, err
	}
	entry := agreement.Entry{Rank: uint32(c.rank), Word: child.messages.context}
	result, err := c.decide(ctx, agreement.Value{Flags: callsShrink, Members: []agreement.Entry{entry}})
	if err == nil && !slices.Contains(result.Members, entry) {
		err = &errs.PeerError{Rank: c.rank, Err: recovery.ErrLeftOut}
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

func (c *Comm) decide(ctx context.Context, vote agreement.Value) (agreement.Value, error) {
	c.engine.sched.Lock()
	defer c.engine.unlock()
	result, err := c.agreements.Decide(ctx, vote, votesNo, rounds.ErrOverlapped)
	if errors.Is(err, rounds.ErrOverlapped) || errors.Is(err, errs.ErrCanceled) {
		c.rounds.BreakLater(err)
	} else if err == nil && result.Flags&(callsAgree|callsShrink) == callsAgree|callsShrink {
		err = fmt.Errorf("%w: some ranks called Agree, and others Shrink", errs.ErrMismatch)
	}
	return result, err
}

// A recoveryComm is a communicator as package recovery sees it.
type recoveryComm struct{ *Comm }

func (c recoveryComm) RankOf(world int) (int, bool) { return c.rankOf(world) }
func (c recoveryComm) Gone(rank int) bool           { return c.gone(rank) }
func (c recoveryComm) Dead() []int                  { return c.failed() }
func (c recoveryComm) Down(world int, err error)    { c.job.peer(world).Down(err) }

func (c recoveryComm) Send(rank int, members []byte, record *wire.Control) {
	p := c.introduce(rank)
	for part := range slices.Chunk(members, smallLimit) {
		p.send(p.pieceHead(wire.Piece{Kind: wire.Members}), part)
	}
	record.Context = c.members[rank].context
	p.post(record)
}

func (p *peer) onMembers(part []byte) error {
	if len(p.members)+len(part) > p.job.world.Size()*agreement.EntrySize {
		return errs.ErrMalformed
	}
	p.members = append(p.members, part...)
	return nil
}

func (p *peer) onAgreement(record *wire.Control) error {
	members := p.members
	p.members = nil
	if c := p.job.comms[record.Context]; c != nil {
		return c.agreements.Receive(p.rank, members, record)
	}
	return nil
}
