package core

import (
	"context"
	"fmt"
	"math"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
)

// Split is engine.Comm.Split.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	child, err := c.job.reserveComm()
	var choices []collective.SplitChoice
	err = c.Collective(ctx, err, collective.Named("Split or Dup"), func(g collective.Group) (err error) {
		choices, err = collective.Split(g, collective.SplitChoice{Color: int64(color), Key: int64(key), Context: child.messages.context, Rank: int32(c.rank)})
		return err
	})
	if err != nil || color < 0 {
		if child != nil {
			_ = child.Close(ctx) // only the world's can fail
		}
		return nil, err
	}
	members := make([]member, len(choices))
	for rank, s := range choices {
		members[rank] = member{world: c.members[s.Rank].world, context: s.Context}
	}
	child.populate(members)
	return child, nil
}

// reserveComm gives a communicator its context before any peer can learn of it.
func (j *Job) reserveComm() (*Comm, error) {
	j.sched.Lock()
	defer j.unlock()
	switch {
	case j.phase >= closing:
		return nil, errs.ErrClosed
	case j.nextID == math.MaxUint32-1:
		return nil, fmt.Errorf("%w: a rank can make %d communicators in its life", errs.ErrLimit, math.MaxUint32/2)
	}
	return j.newComm(j.world.rounds.Node()), nil
}
