package collective

import (
	"fmt"
	"math"
	"slices"

	"github.com/tryst/tryst/internal/core/errs"
)

// A Result is told the lengths of a call's parts, in order of rank, and their sum. It
// returns room for them all, joined.
type Result func(lengths []int, total int) ([]byte, error)

var errOtherParts = fmt.Errorf("%w: the ranks are in different collectives, or have different roots", errs.ErrMismatch)

// place puts the call's entries, one from each rank, in order, and copies the short parts
// to their places. The caller has the long ones.
func (g Group) place(result Result) ([]byte, error) {
	c, total := g.call, 0
	entries := c.entries
	if len(entries) != g.size {
		return nil, errOtherParts
	}
	c.lengths = c.lengths[:0]
	for rank := range entries {
		e := &entries[rank]
		for e.src != rank {
			if e.src >= g.size || entries[e.src].src == e.src {
				return nil, errOtherParts
			}
			other := &entries[e.src]
			*e, *other = *other, *e
		}
		if e.length > math.MaxInt-total {
			return nil, errOtherParts
		}
		c.lengths, total = append(c.lengths, e.length), total+e.length
	}
	joined, err := result(c.lengths, total)
	if err != nil {
		return nil, err
	}
	rest := joined
	for i := range entries {
		copy(rest, entries[i].data)
		rest = rest[entries[i].length:]
	}
	return joined, nil
}

// window is how many long parts a rank sends or receives at a time.
const window = 8

// Gather joins every rank's out in root's result.
func Gather(g Group, root int, out []byte, result Result) error {
	if err := g.learnNodes(); err != nil {
		return err
	}
	c := g.call
	own := newEntry(g.rank, root, out, inlineLimit)
	if g.rank == root {
		own.data = out
	}
	c.entries = append(c.entries, own)
	near, nearRoot := g.byNode(root)
	t := near.tree(nearRoot, wide)
	for place := range t.children {
		t.recvAny(t.root + place)
	}
	if err := g.step(); err != nil {
		return err
	}
	if g.rank != root {
		t.send(t.parent(), c.bundle(c.entries))
		if !own.whole() {
			g.send(root, out)
		}
		return g.step()
	}
	rest, err := g.place(result)
	for rank := 0; rank < g.size && err == nil; rank++ {
		e := &c.entries[rank]
		if !e.whole() {
			g.recv(rank, rest[:e.length])
		}
		rest = rest[e.length:]
		if len(c.recvs) == window || rank == g.size-1 {
			err = g.step()
		}
	}
	return err
}

// Scatter gives each rank its one of root's parts.
func Scatter(g Group, root int, part func(rank int) []byte, result Result) error {
	if err := g.learnNodes(); err != nil {
		return err
	}
	c := g.call
	near, nearRoot := g.byNode(root)
	t := near.tree(nearRoot, wide)
	if g.rank == root {
		for rank := range g.size {
			c.entries = append(c.entries, newEntry(root, rank, part(rank), inlineLimit))
		}
	} else {
		t.recvAny(t.parent())
		if err := g.step(); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(c.entries, func(e entry) bool { return e.src != root || e.dst >= g.size }) {
		return otherCall(t.outer(t.parent()))
	}
	for place, span := range t.children {
		t.passOn(t.root+place, func(e *entry) bool {
			_, dst := g.byNode(e.dst)
			return uint(t.placeOf(dst, t.root)-place) < uint(span)
		})
	}
	if err := t.stepFarthestFirst(); err != nil {
		return err
	}
	if len(c.entries) != 1 || c.entries[0].dst != g.rank {
		return otherCall(t.outer(t.parent()))
	}
	own := c.entries[0]
	c.lengths = append(c.lengths[:0], own.length)
	in, err := result(c.lengths, own.length)
	switch {
	case err != nil:
		return err
	case g.rank == root:
		return g.scatterLong(part, in)
	case own.whole():
		copy(in, own.data)
	default:
		g.recv(root, in)
	}
	return g.step()
}

// scatterLong is the root's last step. Its own part comes last, as in may overlap another.
func (g Group) scatterLong(part func(rank int) []byte, in []byte) error {
	for rank := range g.size {
		if rank != g.rank && len(part(rank)) > inlineLimit {
			g.send(rank, part(rank))
		}
		if len(g.call.sends) == window || rank == g.size-1 {
			if err := g.step(); err != nil {
				return err
			}
		}
	}
	copy(in, part(g.rank))
	return nil
}

// Allgather joins every rank's out in every rank's result.
func Allgather(g Group, out []byte, result Result) error {
	if err := g.learnNodes(); err != nil {
		return err
	}
	c := g.call
	c.entries = append(c.entries, newEntry(g.rank, 0, out, inlineLimit))
	near, _ := g.byNode(0)
	for has := 1; has < g.size; has *= 2 {
		if len(c.entries) != has {
			return otherCall(near.outer(near.rank + has/2))
		}
		near.send(near.rank+g.size-has, c.bundle(c.entries[:min(has, g.size-has)]))
		near.recvAny(near.rank + has)
		if err := g.step(); err != nil {
			return err
		}
	}
	joined, err := g.place(result)
	if err != nil || !slices.ContainsFunc(c.entries, func(e entry) bool { return !e.whole() }) {
		return err
	}
	starts := make([]int, g.size+1)
	for rank := range c.entries {
		starts[rank+1] = starts[rank] + c.entries[rank].length
	}
	copy(joined[starts[g.rank]:], out)
	return g.shareBlocks(blocks{joined, func(block int) int { return starts[block] }}, Nobody)
}
