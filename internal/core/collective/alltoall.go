package collective

import (
	"encoding/binary"
	"math"
	"slices"
)

const (
	// directRanks is the largest group in which every rank sends its short parts straight to
	// every other. In larger ones they hop, so that they take few steps and few links.
	directRanks = 16

	// A part that goes straight has a label: its length, and a mark that a message of another
	// call is unlikely to have.
	labelSize = 8
	labelMark = 0xa2a << 52
	maxPart   = 1<<52 - 1
)

// Alltoall joins, in each rank's result, the parts that all ranks have for it.
func Alltoall(g Group, part func(rank int) []byte, result Result) error {
	if g.size > directRanks {
		return g.alltoallByHops(part, result)
	}
	c, anyLong := g.call, false
	for distance := 1; distance < g.size; distance++ {
		dst := g.outer(g.rank + distance)
		out := part(dst)
		label := labelMark | uint64(len(out))
		if len(out) > inlineLimit {
			out, anyLong = nil, true
		}
		message := c.take(labelSize + len(out))
		binary.LittleEndian.PutUint64(message, label)
		copy(message[labelSize:], out)
		addPart(&c.sends, dst, message)
	}
	// In order of rank, which is that of the result.
	for src := range g.size {
		if src != g.rank {
			addPart(&c.recvs, src, c.take(labelSize+inlineLimit)).AnyLength = true
		}
	}
	if err := c.link.Step(c.sends, c.recvs); err != nil {
		return err
	}

	own, arrived := part(g.rank), c.recvs
	total := len(own)
	c.sends, c.recvs, c.lengths = c.sends[:0], c.recvs[:0], slices.Grow(c.lengths[:0], g.size)[:g.size]
	c.lengths[g.rank] = len(own)
	for i := range arrived {
		length := labelled(arrived[i].Bytes)
		if length < 0 || length > math.MaxInt-total {
			return otherCall(arrived[i].Rank)
		}
		c.lengths[arrived[i].Rank], total, anyLong = length, total+length, anyLong || length > inlineLimit
	}
	joined, err := result(c.lengths, total)
	if err != nil {
		return err
	}
	rest := joined
	for src, length := range c.lengths {
		if src == g.rank {
			copy(rest, own)
		} else {
			copy(rest, arrived[0].Bytes[labelSize:])
			arrived = arrived[1:]
		}
		rest = rest[length:]
	}
	if !anyLong {
		return nil
	}
	return g.exchangeLong(part, joined, inlineLimit)
}

// AlltoallInto gives each rank's in the part that every rank has for it. Every pair exchanges a
// message, even an empty one, so a length that is not the expected one always shows.
func AlltoallInto(g Group, out, in func(rank int) []byte) error {
	from, to := out(g.rank), in(g.rank)
	if len(from) != len(to) {
		return OtherLength(g.rank, len(from), len(to))
	}
	copy(to, from)
	if g.size == 2 {
		return g.Exchange(1-g.rank, out(1-g.rank), in(1-g.rank))
	}
	for distance := 1; distance < g.size; distance++ {
		dst, src := g.outer(g.rank+distance), g.outer(g.rank+g.size-distance)
		g.recv(src, in(src))
		g.send(dst, out(dst))
		if distance%window == 0 {
			if err := g.step(); err != nil {
				return err
			}
		}
	}
	return g.step()
}

// labelled returns the length of the part that a message has or announces, or -1 if it is of another kind.
func labelled(message []byte) int {
	if len(message) < labelSize {
		return -1
	}
	length, here := binary.LittleEndian.Uint64(message)^labelMark, uint64(len(message)-labelSize)
	if length <= inlineLimit && here == length || length > inlineLimit && length <= maxPart && here == 0 {
		return int(length)
	}
	return -1
}

// alltoallByHops is Bruck's algorithm: an entry takes one hop for each bit of its distance.
func (g Group) alltoallByHops(part func(rank int) []byte, result Result) error {
	c, own := g.call, part(g.rank)
	c.entries = append(c.entries, entry{g.rank, g.rank, len(own), own})
	for distance := 1; distance < g.size; distance++ {
		dst := g.outer(g.rank + distance)
		c.entries = append(c.entries, newEntry(g.rank, dst, part(dst), forwardedLimit))
	}
	for hop := 1; hop < g.size; hop *= 2 {
		g.passOn(g.rank+hop, func(e *entry) bool { return g.placeOf(e.dst, g.rank)&hop != 0 })
		g.recvAny(g.rank + g.size - hop)
		if err := g.step(); err != nil {
			return err
		}
	}
	for _, e := range c.entries {
		if e.src != g.rank && e.whole() != (e.length <= forwardedLimit) {
			return errOtherParts
		}
	}
	joined, err := g.place(result)
	if err != nil {
		return err
	}
	return g.exchangeLong(part, joined, forwardedLimit)
}

// exchangeLong moves the parts that are longer than limit, once their lengths are known.
func (g Group) exchangeLong(part func(rank int) []byte, joined []byte, limit int) error {
	lengths, start := g.call.lengths, 0
	for _, length := range lengths[:g.rank] {
		start += length
	}
	// Each rank starts with the one after it, so that no rank is everyone's first.
	for distance := 1; distance < g.size; distance++ {
		dst, src := g.outer(g.rank+distance), g.outer(g.rank+g.size-distance)
		if src == g.size-1 {
			start = len(joined)
		}
		start -= lengths[src]
		if lengths[src] > limit {
			g.recv(src, joined[start:][:lengths[src]])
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
