package soak

import (
	"bytes"
	"context"
	"slices"

	"github.com/tryst/tryst/engine"
)

func (r *rank) playCollective(index int) {
	s := &r.steps[index]
	got, want, err := r.callCollective(index)
	if err == nil {
		if !bytes.Equal(got, want) {
			r.fault("the result is wrong")
		}
		return
	}
	r.blamed(s, err)
	// A member that closes after it has done its part is no reason to fail.
	excuses := func(member int) bool {
		entry := &r.ledger.ranks[member]
		return entry.dying.Load() || entry.closing.Load() && int(entry.step.Load()) <= index
	}
	if !slices.ContainsFunc(r.groups[s.group], excuses) {
		r.fault("every member took part, but: %v", err)
	}
}

func (r *rank) callCollective(index int) (got, want []byte, err error) {
	ctx, s := context.Background(), &r.steps[index]
	c, me := r.address(index, r.me)
	size := c.Size()
	// The parts have negative numbers, so none has the bytes of a stream's message.
	part := func(from, to int) []byte { return fill(make([]byte, s.length), -1-((index*size+from)*size+to)) }
	switch s.collective {
	case barrier:
		err = c.Barrier(ctx)
		for _, member := range r.groups[s.group] {
			if err == nil && int(r.ledger.ranks[member].step.Load()) < index {
				r.fault("it returned before rank %d had called it", member)
			}
		}
	case bcast:
		got, want = part(me, 0), part(s.root, 0)
		err = engine.Bcast(ctx, c, s.root, got)
	case allreduce:
		got, want = part(me, 0), make([]byte, s.length)
		for from := range size {
			for i, b := range part(from, 0) {
				want[i] += b
			}
		}
		err = engine.Allreduce(ctx, c, got, engine.Sum[byte])
	case alltoall:
		var out [][]byte
		for other := range size {
			out, want = append(out, part(me, other)), append(want, part(other, me)...)
		}
		got, err = engine.Alltoall(ctx, c, out, nil, nil)
	}
	return got, want, err
}
