package collective

import (
	"math/bits"
	"slices"
)

// Ranks that share a node use wide trees for short data: a message costs them less than
// a wait, most of all when they outnumber the CPUs.
const (
	narrow = 2
	wide   = 8
)

// A tree is k-nomial. A rank's place is its distance from the root, and its subtree is
// the places from its own up to the next multiple of span.
type tree struct {
	Group
	root, radix int
	place, span int
}

func (g Group) tree(root, radix int) tree {
	t := tree{Group: g, root: root, radix: radix, place: g.placeOf(g.rank, root), span: 1}
	for t.span < g.size && t.place&(t.span*radix-1) == 0 {
		t.span *= radix
	}
	return t
}

func (g Group) placeOf(rank, root int) int {
	if rank < root {
		return rank - root + g.size
	}
	return rank - root
}

func (t *tree) parent() int { return t.root + t.place&^(t.span*t.radix-1) }

// children yields the place and span of each, the smallest subtree first.
func (t *tree) children(yield func(place, span int) bool) {
	for span := 1; span < t.span; span *= t.radix {
		for place := t.place + span; place < min(t.place+span*t.radix, t.size); place += span {
			if !yield(place, span) {
				return
			}
		}
	}
}

// spread passes the root's buf down.
func (t tree) spread(buf []byte) error {
	if t.place > 0 {
		if err := t.recvFrom(t.parent(), buf); err != nil {
			return err
		}
	}
	for place := range t.children {
		t.send(t.root+place, buf)
	}
	return t.stepFarthestFirst()
}

// stepFarthestFirst starts with the child that has the most to pass on.
func (t *tree) stepFarthestFirst() error {
	slices.Reverse(t.call.sends)
	return t.step()
}

// fold leaves the combination of every rank's acc in the root's.
func (t tree) fold(acc, in []byte, op *Op) error {
	for place := range t.children {
		if err := t.recvFrom(t.root+place, in); err != nil {
			return err
		}
		op.apply(acc, in)
	}
	if t.place == 0 {
		return nil
	}
	return t.sendTo(t.parent(), acc)
}

// double leaves the combination of every rank's buf in each, by recursive doubling. Both
// partners of a step give op the same arguments in the same order, so they get the same bits.
func (g Group) double(buf, scratch []byte, op *Op) error {
	core := 1 << (bits.Len(uint(g.size)) - 1)
	// Ranks past the largest power of two take part through a stand-in.
	if g.rank >= core {
		if err := g.sendTo(g.rank-core, buf); err != nil {
			return err
		}
		return g.recvFrom(g.rank-core, buf)
	}
	extra := g.rank + core
	if extra < g.size {
		if err := g.recvFrom(extra, scratch); err != nil {
			return err
		}
		op.apply(buf, scratch)
	}
	acc, in, swapped := buf, scratch, false
	for distance := 1; distance < core; distance *= 2 {
		partner := g.rank ^ distance
		if err := g.Exchange(partner, acc, in); err != nil {
			return err
		}
		if partner < g.rank {
			acc, in, swapped = in, acc, !swapped
		}
		op.apply(acc, in)
	}
	if swapped {
		copy(buf, acc)
	}
	if extra >= g.size {
		return nil
	}
	return g.sendTo(extra, buf)
}
