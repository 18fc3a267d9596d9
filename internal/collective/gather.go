package collective

import (
	"fmt"
	"math"
	"slices"
)

// A Result is where a call puts parts that may differ in length.
type Result interface {
	// Make returns room for all the parts, joined in order of rank.
	Make(size int) ([]byte, error)
	// Count is told the length of each rank's part.
	Count(rank, size int) error
}

// place puts the call's entries, one from each rank, in order, and copies the short parts
// to their places. The caller has the long ones.
func (g Group) place(result Result) ([]byte, error) {
	entries, total := g.call.entries, 0
	slices.SortFunc(entries, func(a, b entry) int { return a.src - b.src })
	for rank := range max(g.size, len(entries)) {
		if len(entries) != g.size || entries[rank].src != rank || entries[rank].length > math.MaxInt-total {
			return nil, fmt.Errorf("%w: the ranks are in different collectives, or have different roots", ErrMismatch)
		}
		if err := result.Count(rank, entries[rank].length); err != nil {
			return nil, err
		}
		total += entries[rank].length
	}
	joined, err := result.Make(total)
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
		if t.send(t.parent(), c.bundle(c.entries)); !own.whole() {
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
		if rest = rest[e.length:]; len(c.recvs) == window || rank == g.size-1 {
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
	in, err := g.makeOne(result, own.length)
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

func (g Group) makeOne(result Result, size int) ([]byte, error) {
	if err := result.Count(g.rank, size); err != nil {
		return nil, err
	}
	return result.Make(size)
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
	return g.shareBlocks(blocks{joined, func(block int) int { return starts[block] }}, nobody)
}
