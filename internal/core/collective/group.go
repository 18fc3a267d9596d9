// Package collective holds the algorithms of collective calls, on bytes, for any number
// of ranks. Short data takes a logarithmic number of steps (tree.go, bundle.go), and
// long data crosses each link about once (blocks.go). Where a job spans nodes, one rank
// of each speaks for it (nodes.go). Ranks whose lengths differ find out before their
// algorithms part (header.go).
//
// The algorithms among n ranks, for short data and then for data of at least Long bytes, are these:
//
//   - Barrier and Allreduce use a tree within each node and recursive doubling between nodes. A long
//     Allreduce is a reduce-scatter and an allgather, in pieces that stay in the cache.
//   - Reduce uses a tree. A long one is a reduce-scatter and a gather.
//   - ReduceScatter compares the counts, and then is an Allreduce or, if long, a reduce-scatter.
//   - Bcast uses a tree. A long one is a scatter and an allgather, except that the ranks of a
//     small node all read one copy.
//   - Scan takes ⌈log₂ n⌉ steps of doubling distance at any length, and Exscan takes one more.
//
// The other calls choose by the length of each part:
//
//   - Gather and Scatter pass short parts along a tree, and send long ones straight to their place.
//   - Allgather is Bruck's algorithm, which moves each part once to each rank.
//   - Alltoall sends short parts directly in a small group, and by Bruck's hops in a large one.
//     Its long parts, and all parts of AlltoallInto, are exchanged pairwise, a window at a time.
//
// It is a part of the engine; programs import package engine instead.
package collective

// A Part is one message of a step.
type Part struct {
	Rank  int
	Bytes []byte
	// AnyLength on a receive makes Bytes mere room, which the message then replaces.
	// Otherwise a message of another length is an ErrMismatch.
	AnyLength bool
	// Sum, on a receive, may be given the pieces of the message in place of Bytes.
	Sum *Sum
}

// Single returns the list of one message, or of none if its rank is Nobody.
func Single(rank int, bytes []byte) []Part {
	if rank == Nobody {
		return nil
	}
	return []Part{{Rank: rank, Bytes: bytes}}
}

// Settle takes a receive's message of the given length, which is in buf as far as it fits.
func (p *Part) Settle(buf []byte, length int) error {
	if p.AnyLength && length <= len(buf) {
		p.Bytes = buf[:length]
	} else if length != len(p.Bytes) {
		return OtherLength(p.Rank, length, len(p.Bytes))
	}
	return nil
}

// A Link carries one call's messages, in order between each pair of ranks.
type Link interface {
	// Step starts all of the messages, and waits for them.
	Step(sends, recvs []Part) error
	// Swap is a Step with one message each way, or none where the rank is Nobody. Most
	// steps of short calls are such, and listing their parts would take as long as sending them.
	Swap(dst int, out []byte, src int, in []byte) error
	// Scratch returns memory of any content, aligned for every element, until the call
	// ends. A call asks once at most. Ranks on this node can map it, if it is over Long.
	Scratch(size int) []byte
	// Mappable reports whether they can map b.
	Mappable(b []byte) bool
}

// Nobody is no rank.
const Nobody = -1

// A Call is one rank's part in one collective call. It may be used again, which spares
// short calls from allocating.
type Call struct {
	link         Link
	nodes        *Nodes
	sends, recvs []Part
	entries      []entry
	lengths      []int  // for a Result
	leaders      []int  // those of the nodes, with the root for its own
	room         []byte // for bundles; see take
	roomUsed     int
	sum          Sum
	checking     checkingLink // link points to one of these two while it is in use
	escaping     escapingLink
}

// Begin returns the group of all ranks. Every call on a communicator gets the same nodes.
func (c *Call) Begin(link Link, rank, size int, nodes *Nodes) Group {
	c.link, c.nodes, c.roomUsed = link, nodes, 0
	return Group{c, nil, rank, size}
}

// End lets go of the program's buffers.
func (c *Call) End() {
	empty(&c.sends)
	empty(&c.recvs)
	empty(&c.entries)
}

func empty[T any](s *[]T) {
	if len(*s) > 0 {
		clear(*s)
		*s = (*s)[:0]
	}
}

// A Group is some or all of the ranks of a call, numbered from 0. It has four words,
// the most that Go keeps in registers.
type Group struct {
	call       *Call
	ranks      *[]int // in the communicator; nil if they are the same
	rank, size int
}

// Size returns the number of ranks.
func (g Group) Size() int { return g.size }

// outer returns the communicator's number for a rank, which may be out by a lap.
func (g Group) outer(rank int) int {
	if rank >= g.size {
		rank -= g.size
	}
	if g.ranks == nil {
		return rank
	}
	return (*g.ranks)[rank]
}

// send, recv and recvAny add a message to the next step.
func (g Group) send(dst int, out []byte) {
	addPart(&g.call.sends, g.outer(dst), out)
}

func (g Group) recv(src int, in []byte) {
	addPart(&g.call.recvs, g.outer(src), in)
}

func (g Group) recvAny(src int) {
	const usualBundle = 2 * inlineLimit
	addPart(&g.call.recvs, g.outer(src), g.call.take(usualBundle)).AnyLength = true
}

// addPart fills the part in place: copying one that has just been written stalls the processor.
func addPart(parts *[]Part, rank int, bytes []byte) *Part {
	*parts = append(*parts, Part{})
	part := &(*parts)[len(*parts)-1]
	part.Rank, part.Bytes = rank, bytes
	return part
}

// step carries out the messages that have been added.
func (g Group) step() error {
	c := g.call
	if len(c.sends) == 0 && len(c.recvs) == 0 {
		return nil
	}
	err := c.link.Step(c.sends, c.recvs)
	for i := range c.recvs {
		if part := &c.recvs[i]; part.AnyLength && err == nil {
			c.entries, err = appendEntries(c.entries, part.Bytes, part.Rank)
		}
	}
	empty(&c.sends)
	empty(&c.recvs)
	return err
}

// Exchange is a step that swaps messages with one rank.
func (g Group) Exchange(partner int, out, in []byte) error {
	partner = g.outer(partner)
	return g.call.link.Swap(partner, out, partner, in)
}

// sendTo and recvFrom are steps of one message.
func (g Group) sendTo(dst int, out []byte) error {
	return g.call.link.Swap(g.outer(dst), out, Nobody, nil)
}

func (g Group) recvFrom(src int, in []byte) error {
	return g.call.link.Swap(Nobody, nil, g.outer(src), in)
}

// Fresh returns g for another algorithm of the same call, with nothing left over from the one before.
func (g Group) Fresh() Group {
	g.call.End()
	g.call.roomUsed = 0
	return g
}

// Node names this rank's node.
func (g Group) Node() uint64 { return g.call.nodes.Own }
