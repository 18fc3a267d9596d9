package arena

import "math/rand/v2"

// A hole is a free range of a segment. Its ends are multiples of alignment, and it touches no other hole.
type hole struct {
	segment  *segment
	from, to int

	// These belong to the holeTree.
	left, right *hole
	priority    uint64
}

func (h *hole) size() int { return h.to - h.from }

// before orders holes by size, and then by their place in the file.
func (h *hole) before(other *hole) bool {
	if h.size() != other.size() {
		return h.size() < other.size()
	}
	return h.segment.Start+h.from < other.segment.Start+other.from
}

// A holeTree holds all the holes of an arena, as a treap: a search tree in the order of before, in
// which no hole has a higher priority than its parent. Priorities are random, so each operation
// takes logarithmic time whatever the program's pattern of sizes and frees.
type holeTree struct {
	root   *hole
	random rand.PCG
	// steps counts the holes that have been visited, which lets tests bound the work without a clock.
	steps int
}

// bestFit returns the smallest hole of at least size bytes, or nil.
func (t *holeTree) bestFit(size int) (best *hole) {
	for h := t.root; h != nil; t.steps++ {
		if h.size() >= size {
			best, h = h, h.left
		} else {
			h = h.right
		}
	}
	return best
}

// add makes a hole of a range that touches none.
func (t *holeTree) add(s *segment, from, to int) {
	h := &hole{segment: s, from: from, to: to, priority: t.random.Uint64()}
	s.holeFrom[from], s.holeTo[to] = h, h
	link := &t.root
	for *link != nil && (*link).priority > h.priority {
		link = t.towards(h, *link)
	}
	h.left, h.right = t.split(*link, h)
	*link = h
}

func (t *holeTree) remove(h *hole) {
	delete(h.segment.holeFrom, h.from)
	delete(h.segment.holeTo, h.to)
	link := &t.root
	for *link != h {
		link = t.towards(h, *link)
	}
	*link = t.join(h.left, h.right)
}

// towards returns the link of parent under which h belongs.
func (t *holeTree) towards(h, parent *hole) **hole {
	t.steps++
	if h.before(parent) {
		return &parent.left
	}
	return &parent.right
}

// split divides a subtree into the holes before pivot and those after it.
func (t *holeTree) split(root, pivot *hole) (left, right *hole) {
	t.steps++
	switch {
	case root == nil:
		return nil, nil
	case root.before(pivot):
		root.right, right = t.split(root.right, pivot)
		return root, right
	default:
		left, root.left = t.split(root.left, pivot)
		return left, root
	}
}

// join undoes split.
func (t *holeTree) join(left, right *hole) *hole {
	t.steps++
	switch {
	case left == nil:
		return right
	case right == nil:
		return left
	case left.priority > right.priority:
		left.right = t.join(left.right, right)
		return left
	default:
		right.left = t.join(left, right.left)
		return right
	}
}
