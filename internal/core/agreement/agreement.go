// Package agreement brings the living ranks of a group to one decision, however many
// die meanwhile. It is a state machine with no I/O, clock or goroutine.
//
// Ranks form a tree that closes over the dead (tree.go). Votes go up it, and are merged
// on the way. The root proposes the result; once every living rank has accepted it, the
// root commits, and only then does any rank return. So if the root dies after some rank
// has returned, its successor already holds the same proposal, and makes it again.
// If no rank dies, an agreement among n ranks takes 5(n−1) messages.
//
// One decision relies on Gone being true only of ranks that take no further part. To end,
// it is enough that the ranks that remain come to one view: the highest ballot spreads in
// every direction, so a root that was wrongly taken for dead adopts its usurper's proposal.
//
// It is a part of the engine; programs import package engine instead.
package agreement

import "slices"

// A Step is the kind of a message.
type Step uint8

// Vote and Propose carry a value; Propose and Accept a ballot.
const (
	// Attend tells a rank that its parent has changed to the sender, so that it
	// answers even if it has finished.
	Attend Step = iota
	// Passed tells a rank that a lower one has called its child to attend, and so takes it
	// for gone. If it is there to hear that, it must take no further part.
	Passed
	Vote
	Propose
	Accept
	// Commit is also the answer to any other message about an agreement that is over.
	Commit
)

// A Message goes from one rank's Machine to another's.
type Message struct {
	Step Step
	// Ballot is one more than the highest rank that has proposed the value. Later roots have higher ranks.
	Ballot int
	Value  Value
}

// A Port is a Machine's view of its group.
type Port interface {
	// Gone reports whether a rank has died or left. If not, Advance will follow when it does.
	Gone(rank int) bool
	// Dead lists the ranks known to have died.
	Dead() []int
	// Send delivers in order, unless either end goes.
	Send(rank int, m Message)
}

// A Machine is one rank's part in one agreement.
type Machine struct {
	tree
	votes     Value
	ballot    int // of the proposal; 0 before there is one
	proposal  Value
	committed bool
	contacts  []*contact
}

// A contact is a rank that is or was next to this one in the tree, in either's view.
type contact struct {
	rank int
	// What it has told us, and what we have told it.
	heard, told struct {
		attend, passed, vote bool
		propose, accept      int
	}
}

// New returns a Machine that has voted. The caller then calls Advance.
func New(port Port, rank, size int, vote Value) *Machine {
	return &Machine{tree: tree{port, rank, size}, votes: vote}
}

func (m *Machine) contact(rank int) *contact {
	i, found := slices.BinarySearchFunc(m.contacts, rank, func(c *contact, rank int) int { return c.rank - rank })
	if !found {
		m.contacts = slices.Insert(m.contacts, i, &contact{rank: rank})
	}
	return m.contacts[i]
}

// Receive notes a message. The caller then calls Advance.
func (m *Machine) Receive(from int, message Message) {
	c := m.contact(from)
	switch message.Step {
	case Attend:
		c.heard.attend = true
	case Passed:
	case Vote:
		c.heard.vote = true
		m.votes = m.votes.merge(message.Value)
	case Propose:
		c.heard.propose = message.Ballot
		if message.Ballot > m.ballot {
			m.ballot, m.proposal = message.Ballot, message.Value
		}
	case Accept:
		c.heard.accept = message.Ballot
	case Commit:
		m.committed = true
	}
}

// Advance sends what is due, and reports whether the agreement is over. After that the
// Machine takes no more calls but Decision and Conclude.
func (m *Machine) Advance() (over bool) {
	if !m.committed {
		m.negotiate()
	}
	return m.committed
}

// Conclude tells other ranks that the agreement is over.
func (m *Machine) Conclude() {
	for _, c := range m.contacts {
		m.port.Send(c.rank, Message{Step: Commit})
	}
}

// Decision returns what was agreed, or false if the others agreed without this rank.
func (m *Machine) Decision() (Value, bool) { return m.proposal, m.ballot != 0 }

func (m *Machine) negotiate() {
	parent := m.parent()
	children := m.children(parent == nobody)
	voted := true
	for _, rank := range children {
		c := m.contact(rank)
		voted = voted && c.heard.vote
		if !c.heard.vote && !c.told.attend && bornTo(rank) != m.rank {
			c.told.attend = true
			m.port.Send(rank, Message{Step: Attend})
		}
	}

	passesParent := func(c *contact) bool { return c.heard.attend && c.rank < parent && !m.port.Gone(c.rank) }
	if slices.ContainsFunc(m.contacts, passesParent) {
		if c := m.contact(parent); !c.told.passed {
			c.told.passed = true
			m.port.Send(parent, Message{Step: Passed})
		}
	}

	if parent == nobody {
		m.lead(voted)
	} else if c := m.contact(parent); voted && !c.told.vote {
		c.told.vote = true
		m.port.Send(parent, Message{Step: Vote, Value: m.tally()})
	}
	if m.ballot == 0 {
		return
	}

	for _, c := range m.contacts {
		if max(c.told.propose, c.heard.propose) < m.ballot {
			c.told.propose = m.ballot
			m.port.Send(c.rank, Message{Step: Propose, Ballot: m.ballot, Value: m.proposal})
		}
	}
	if slices.ContainsFunc(children, func(rank int) bool { return m.contact(rank).heard.accept != m.ballot }) {
		return
	}
	if parent == nobody {
		m.committed = true
	} else if c := m.contact(parent); c.told.accept != m.ballot {
		c.told.accept = m.ballot
		m.port.Send(parent, Message{Step: Accept, Ballot: m.ballot})
	}
}

// lead proposes. An earlier root's proposal stands, since some rank may have returned it.
func (m *Machine) lead(voted bool) {
	if m.ballot == 0 {
		if !voted {
			return
		}
		m.proposal = m.tally()
	}
	m.ballot = max(m.ballot, m.rank+1)
}

// tally returns the votes so far, with the deaths that this rank knows of.
func (m *Machine) tally() Value {
	var deaths Value
	for _, rank := range m.port.Dead() {
		deaths.Members = append(deaths.Members, Entry{uint32(rank), Died})
	}
	return m.votes.merge(deaths)
}
