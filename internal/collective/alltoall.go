package collective

// directRanks is the largest group in which every rank sends its entries straight to
// every other. In larger ones they hop, so that short parts take few steps and few links.
const directRanks = 16

// Alltoall joins, in each rank's result, the parts that all ranks have for it.
func Alltoall(g Group, part func(rank int) []byte, result Result) error {
	limit, route := inlineLimit, Group.sendDirectly
	if g.size > directRanks {
		limit, route = forwardedLimit, Group.sendByHops
	}
	c := g.call
	for rank := range g.size {
		c.entries = append(c.entries, newEntry(g.rank, rank, part(rank), limit))
	}
	c.entries[g.rank].data = part(g.rank)
	if err := route(g); err != nil {
		return err
	}
	joined, err := g.place(result)
	if err != nil {
		return err
	}

	// Each rank starts with the one after it, so that no rank is everyone's first.
	start := 0
	for rank := range g.rank {
		start += c.entries[rank].length
	}
	for distance := 1; distance < g.size; distance++ {
		dst, src := g.outer(g.rank+distance), g.outer(g.rank+g.size-distance)
		if src == g.size-1 {
			start = len(joined)
		}
		e := &c.entries[src]
		if start -= e.length; !e.whole() {
			g.recv(src, joined[start:][:e.length])
		}
		if out := part(dst); len(out) > limit {
			g.send(dst, out)
		}
		if distance%window == 0 {
			if err := g.step(); err != nil {
				return err
			}
		}
	}
	return g.step()
}

func (g Group) sendDirectly() error {
	c := g.call
	for distance := 1; distance < g.size; distance++ {
		dst := g.outer(g.rank + distance)
		g.send(dst, c.bundle(c.entries[dst:dst+1]))
		g.recvAny(g.rank + g.size - distance)
	}
	c.entries[0] = c.entries[g.rank]
	clear(c.entries[1:])
	c.entries = c.entries[:1]
	return g.step()
}

// sendByHops is Bruck's algorithm: an entry takes one hop for each bit of its distance.
func (g Group) sendByHops() error {
	for hop := 1; hop < g.size; hop *= 2 {
		g.passOn(g.rank+hop, func(e *entry) bool { return g.placeOf(e.dst, g.rank)&hop != 0 })
		g.recvAny(g.rank + g.size - hop)
		if err := g.step(); err != nil {
			return err
		}
	}
	return nil
}
