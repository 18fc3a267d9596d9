package collective

// Scan combines into buf those of the ranks below this one. Buffers travel whole whatever their
// length, so lengths that differ need no header to show it.
func Scan(g Group, buf []byte, op Op) error {
	return g.scanFrom(0, buf, g.call.link.Scratch(len(buf)), &op)
}

// Exscan replaces buf by the combination of those of the ranks below this one, or by zeros on rank 0.
func Exscan(g Group, buf []byte, op Op) error {
	in := g.call.link.Scratch(len(buf))
	if err := g.shift(0, 1, buf, in); err != nil {
		return err
	}
	if g.rank == 0 {
		clear(buf)
		return nil
	}
	copy(buf, in)
	return g.scanFrom(1, buf, in, &op)
}

// scanFrom is a Scan among the ranks from first on. Each step doubles the ranks that buf covers.
func (g Group) scanFrom(first int, buf, in []byte, op *Op) error {
	for distance := 1; distance < g.size-first; distance *= 2 {
		if err := g.shift(first, distance, buf, in); err != nil {
			return err
		}
		if g.rank-distance >= first {
			op.apply(buf, in)
		}
	}
	return nil
}

// shift is a step that passes buffers up by distance among the ranks from first on, and not round the end.
func (g Group) shift(first, distance int, out, in []byte) error {
	dst, src := Nobody, Nobody
	if g.rank+distance < g.size {
		dst = g.outer(g.rank + distance)
	}
	if g.rank-distance >= first {
		src = g.outer(g.rank - distance)
	}
	return g.call.link.Swap(dst, out, src, in)
}
