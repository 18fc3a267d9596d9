package agreement

const nobody = -1

// A tree is binomial while all live: a rank's parent is the rank without its lowest set
// bit. An orphan goes to its nearest living ancestor or, with none, to the root, which is
// the lowest living rank. So a parent is always lower than its child.
type tree struct {
	port       Port
	rank, size int
}

func bornTo(rank int) int { return rank & (rank - 1) }

func (t tree) parent() int {
	for ancestor := t.rank; ancestor > 0; {
		ancestor = bornTo(ancestor)
		if !t.port.Gone(ancestor) {
			return ancestor
		}
	}
	for root := range t.rank {
		if !t.port.Gone(root) {
			return root
		}
	}
	return nobody
}

func (t tree) children(isRoot bool) []int {
	if isRoot {
		return t.appendHeirs(nil, 0)
	}
	return t.appendHeirs(nil, t.rank)
}

// appendHeirs appends the living descendants of a rank that have no living one, but this
// rank, between.
func (t tree) appendHeirs(heirs []int, rank int) []int {
	for step := 1; rank+step < t.size && bornTo(rank+step) == rank; step *= 2 {
		if child := rank + step; child == t.rank || t.port.Gone(child) {
			heirs = t.appendHeirs(heirs, child)
		} else {
			heirs = append(heirs, child)
		}
	}
	return heirs
}
