// Package collective holds the algorithms of collective calls, on bytes, for any number
// of ranks. Short data takes a logarithmic number of steps (tree.go, bundle.go), and
// long data crosses each link about once (blocks.go). Where a job spans nodes, one rank
// of each speaks for it (nodes.go).
//
// It is a part of the engine; programs import package engine instead.
package collective

import "errors"

// ErrMismatch says that the ranks are not making the same call.
var ErrMismatch = errors.New("mismatch")

// A Part is one message of a step.
type Part struct {
	Rank  int
	Bytes []byte
	// AnyLength on a receive makes Bytes mere room, which the message then replaces.
	// Otherwise a message of another length is an ErrMismatch.
	AnyLength bool
}

// A Link carries one call's messages, in order between each pair of ranks.
type Link interface {
	// Step starts all of the messages, and waits for them.
	Step(sends, recvs []Part) error
	// Scratch returns memory of any content, aligned for every element, until the call
	// ends. A call asks once at most.
	Scratch(size int) []byte
}

// A Call is one rank's part in one collective call. It may be used again, which spares
// short calls from allocating.
type Call struct {
	link         Link
	nodes        *Nodes
	sends, recvs []Part
	entries      []entry
	room         []byte // for bundles; see take
	roomUsed     int
}

// Begin returns the group of all ranks. Every call on a communicator gets the same nodes.
func (c *Call) Begin(link Link, rank, size int, nodes *Nodes) Group {
	c.link, c.nodes, c.roomUsed = link, nodes, 0
	return Group{c, nil, rank, size}
}

// End lets go of the program's buffers.
func (c *Call) End() {
	c.sends, c.recvs, c.entries = emptied(c.sends), emptied(c.recvs), emptied(c.entries)
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// A Group is some or all of the ranks of a call, numbered from 0.
type Group struct {
	call       *Call
	ranks      []int // in the communicator; nil if they are the same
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
	return g.ranks[rank]
}

// send, recv and recvAny add a message to the next step.
func (g Group) send(dst int, out []byte) {
	g.call.sends = append(g.call.sends, Part{Rank: g.outer(dst), Bytes: out})
}

func (g Group) recv(src int, in []byte) {
	g.call.recvs = append(g.call.recvs, Part{Rank: g.outer(src), Bytes: in})
}

func (g Group) recvAny(src int) {
	const usualBundle = 2 * inlineLimit
	g.call.recvs = append(g.call.recvs, Part{Rank: g.outer(src), Bytes: g.call.take(usualBundle), AnyLength: true})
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
	c.sends, c.recvs = emptied(c.sends), emptied(c.recvs)
	return err
}

// Exchange is a step that swaps messages with one rank.
func (g Group) Exchange(partner int, out, in []byte) error {
	g.send(partner, out)
	g.recv(partner, in)
	return g.step()
}
