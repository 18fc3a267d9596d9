package collective

// directRanks is the largest group in which every rank sends its entries straight to
// every other. In larger ones they hop, so that short parts take few steps and few links.
const directRanks = 16

// Alltoall joins, in each rank's result, the parts that all ranks have for it.
func Alltoall(g Group, part func(rank int) []byte, result Result) error {
	c, own := g.call, part(g.rank)
	c.entries = append(c.entries, entry{g.rank, g.rank, len(own), own})
	limit := inlineLimit
	var err error
	if g.size > directRanks {
		limit, err = forwardedLimit, g.sendByHops(part)
	} else {
		err = g.sendDirectly(part)
	}
	if err != nil {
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

func (g Group) sendDirectly(part func(rank int) []byte) error {
	for distance := 1; distance < g.size; distance++ {
		dst := g.outer(g.rank + distance)
		g.send(dst, g.call.bundle([]entry{newEntry(g.rank, dst, part(dst), inlineLimit)}))
		g.recvAny(g.rank + g.size - distance)
	}
	return g.step()
}

// sendByHops is Bruck's algorithm: an entry takes one hop for each bit of its distance.
func (g Group) sendByHops(part func(rank int) []byte) error {
	for distance := 1; distance < g.size; distance++ {
		dst := g.outer(g.rank + distance)
		g.call.entries = append(g.call.entries, newEntry(g.rank, dst, part(dst), forwardedLimit))
	}
	for hop := 1; hop < g.size; hop *= 2 {
		g.passOn(g.rank+hop, func(e *entry) bool { return g.placeOf(e.dst, g.rank)&hop != 0 })
		g.recvAny(g.rank + g.size - hop)
		if err := g.step(); err != nil {
			return err
		}
	}
	return nil
}
