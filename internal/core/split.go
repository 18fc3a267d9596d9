package core

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/tryst/tryst/internal/collective"
)

// A ballot is what each rank tells all the others in Split.
type ballot struct {
	Color, Key int64
	Context    uint32
	Rank       int32
}

// Split is engine.Comm.Split.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	child, err := c.engine.reserveComm()
	var ballots []ballot
	err = c.Collective(ctx, err, collective.Named("Split or Dup"), func(g collective.Group) (err error) {
		ballots, err = gatherBallots(g, ballot{int64(color), int64(key), child.messages.context, int32(c.rank)})
		return err
	})
	if err != nil || color < 0 {
		if child != nil {
			_ = child.Close(ctx) // only the world's can fail
		}
		return nil, err
	}
	ballots = slices.DeleteFunc(ballots, func(b ballot) bool { return b.Color != int64(color) })
	slices.SortStableFunc(ballots, func(a, b ballot) int { return cmp.Compare(a.Key, b.Key) })

	members := make([]member, len(ballots))
	for rank, b := range ballots {
		members[rank] = member{world: c.members[b.Rank].world, context: b.Context}
	}
	child.populate(members)
	return child, nil
}

func (e *Engine) reserveComm() (*Comm, error) {
	e.lock()
	defer e.unlock()
	switch {
	case e.closing:
		return nil, ErrClosed
	case e.nextID == math.MaxUint32-1:
		return nil, fmt.Errorf("%w: a rank can make %d communicators in its life", ErrLimit, math.MaxUint32/2)
	}
	return e.newComm(), nil
}

func gatherBallots(g collective.Group, mine ballot) ([]ballot, error) {
	part, err := binary.Append(nil, binary.LittleEndian, mine)
	if err != nil {
		return nil, err
	}
	var parts collective.Parts
	if err := collective.Allgather(g, part, parts.Make); err != nil {
		return nil, err
	}
	ballots := make([]ballot, g.Size())
	for rank := range ballots {
		if n, _ := binary.Decode(parts.Of(rank), binary.LittleEndian, &ballots[rank]); n != len(part) || int(ballots[rank].Rank) != rank {
			return nil, fmt.Errorf("%w: rank %d is in another collective than Split or Dup", ErrMismatch, rank)
		}
	}
	return ballots, nil
}
