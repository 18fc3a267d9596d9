package core

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
)

// A splitChoice is what each rank tells all the others in Split.
type splitChoice struct {
	Color, Key int64
	Context    uint32
	Rank       int32
}

// Split is engine.Comm.Split.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	child, err := c.engine.reserveComm()
	var choices []splitChoice
	err = c.Collective(ctx, err, collective.Named("Split or Dup"), func(g collective.Group) (err error) {
		choices, err = gatherChoices(g, splitChoice{int64(color), int64(key), child.messages.context, int32(c.rank)})
		return err
	})
	if err != nil || color < 0 {
		if child != nil {
			_ = child.Close(ctx) // only the world's can fail
		}
		return nil, err
	}
	choices = slices.DeleteFunc(choices, func(s splitChoice) bool { return s.Color != int64(color) })
	slices.SortStableFunc(choices, func(a, b splitChoice) int { return cmp.Compare(a.Key, b.Key) })

	members := make([]member, len(choices))
	for rank, s := range choices {
		members[rank] = member{world: c.members[s.Rank].world, context: s.Context}
	}
	child.populate(members)
	return child, nil
}

// reserveComm gives a communicator its context before any peer can learn of it.
func (e *Engine) reserveComm() (*Comm, error) {
	e.sched.Lock()
	defer e.unlock()
	switch {
	case e.phase >= closing:
		return nil, errs.ErrClosed
	case e.nextID == math.MaxUint32-1:
		return nil, fmt.Errorf("%w: a rank can make %d communicators in its life", errs.ErrLimit, math.MaxUint32/2)
	}
	return e.newComm(e.world.nodes.Own), nil
}

func gatherChoices(g collective.Group, mine splitChoice) ([]splitChoice, error) {
	part, err := binary.Append(nil, binary.LittleEndian, mine)
	if err != nil {
		return nil, err
	}
	var parts collective.Parts
	if err := collective.Allgather(g, part, parts.Make); err != nil {
		return nil, err
	}
	choices := make([]splitChoice, g.Size())
	for rank := range choices {
		if n, _ := binary.Decode(parts.Of(rank), binary.LittleEndian, &choices[rank]); n != len(part) || int(choices[rank].Rank) != rank {
			return nil, fmt.Errorf("%w: rank %d is in another collective than Split or Dup", errs.ErrMismatch, rank)
		}
	}
	return choices, nil
}
