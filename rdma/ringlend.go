package rdma

// A receiver lends a ring to each node that asks, while it has any. It recalls one
// that has been idle when another node asks, and one that has stalled.
//
// A sender can be stopped between reserving a place and writing there, and a write
// with a dead key would break its link. So a recalled ring stays registered until
// every reservation has arrived, or else every sender has answered or is fenced.

import (
	"errors"
	"math"
	"slices"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/eager"
)

const (
	// maxRings is a rank's budget, recalled rings included.
	maxRings  = 16
	ringSlots = (eager.RingMemory + slotSize - 1) / slotSize
	// A ring is idle once this many packets have come from others than its senders.
	idlePackets = 1024
	// A ring has stalled once senders have found it full this often at one tail.
	stallReports = 64
	reportEvery  = eager.RingLines / 4
)

// A ring takes any packet.
var _ [eager.MaxPacket - slotSize]struct{}

// A lender has the rings that a rank receives in. It tells time by packets.
type lender struct {
	name      uint64 // 0 if the adapter neither lends nor borrows
	budget    int
	loans     []*loan
	lastLoan  uint32
	clock     uint64
	notBefore uint64 // of the next try, after memory was refused
	err       error  // of freeing a ring
}

// A loan is one ring, from its grant until it is freed.
type loan struct {
	number  uint32
	node    uint64
	slab    *slab // nil once freed
	window  eager.RingWindow
	senders []*link // have been granted it, and have not left

	reported uint32 // the tail that a sender was last told
	stalls   int
	lastUsed uint64
	recalled bool
	end      uint32 // of the last reservation, or unknownEnd
}

// lent is a link's part in a loan to its peer's node.
type lent struct {
	*loan // nil without one
	told  uint32
}

func (l *link) onWant(node uint64) bool {
	if l.adapter.lender.name == 0 {
		return false
	}
	if l.lent.loan != nil || l.err != nil {
		return true // the grant is on its way, or would never arrive
	}
	if loan := l.adapter.loanFor(node); loan != nil {
		loan.senders = append(loan.senders, l)
		loan.lastUsed = l.adapter.lender.clock
		l.lent = lent{loan: loan}
		l.tell(grantControl, control{loan: loan.number, address: loan.slab.memory.Addr, value: loan.slab.memory.RemoteKey})
	}
	return true
}

// loanFor returns the node's ring, or nil if it must ask again.
func (a *adapter) loanFor(node uint64) *loan {
	d := &a.lender
	var idlest *loan
	for _, loan := range d.loans {
		switch {
		case loan.recalled:
		case loan.node == node:
			return loan
		case idlest == nil || loan.lastUsed < idlest.lastUsed:
			idlest = loan
		}
	}
	if len(d.loans) < d.budget && d.clock >= d.notBefore && d.lastLoan < math.MaxUint32 {
		if slab, err := newSlab(a.device, ringSlots, cgo.LocalWrite|cgo.RemoteWrite); err == nil {
			d.lastLoan++
			d.loans = append(d.loans, &loan{number: d.lastLoan, node: node, slab: slab, end: unknownEnd})
			return d.loans[len(d.loans)-1]
		}
		d.notBefore = d.clock + idlePackets
	}
	if idlest != nil && d.clock-idlest.lastUsed >= idlePackets {
		a.counts.ringsReclaimed++
		idlest.recall()
	}
	return nil
}

func (n *loan) recall() {
	n.recalled = true
	for _, l := range n.senders {
		l.tell(recallControl, control{})
	}
}

// ringPacket returns what the peer says that it has written, or nil if it cannot have.
func (l *link) ringPacket(position uint32, length int) []byte {
	n := l.lent.loan
	if n == nil || n.slab == nil || !n.window.Admits(position, length) {
		return nil
	}
	return n.slab.bytes[eager.RingOffset(position):][:length]
}

// releasePacket follows the delivery of a ringPacket.
func (l *link) releasePacket(position uint32, length int) {
	n := l.lent.loan
	if !n.window.Release(position, length) {
		return
	}
	n.stalls = 0
	if n.recalled {
		l.adapter.freeIfDone(n)
	} else if n.window.Tail()-n.reported >= reportEvery {
		l.reportRoom()
	}
}

// reportRoom tells one sender, which tells its node. If it is stopped, the others
// find the ring full, and are told then.
func (l *link) reportRoom() {
	tail := l.lent.window.Tail()
	l.lent.reported, l.lent.told = tail, tail
	l.tell(roomControl, control{value: tail})
}

func (l *link) onFull(knownTail uint32) bool {
	n := l.lent.loan
	if n == nil || knownTail > n.window.Tail() {
		return false
	}
	switch {
	case n.recalled:
	case knownTail == n.window.Tail():
		if n.stalls++; n.stalls == stallReports {
			l.adapter.counts.ringsAbandoned++
			n.recall()
		}
	case l.lent.told < n.window.Tail():
		l.reportRoom()
	}
	return true
}

func (l *link) onLeft(end uint32) bool {
	n := l.lent.loan
	if n == nil || !n.recalled || end != unknownEnd && (!n.window.Covers(end) || n.end != unknownEnd && n.end != end) {
		return false
	}
	n.end = min(n.end, end)
	l.leaveLoan()
	return true
}

// leaveLoan is for a peer that can write to its ring no more.
func (l *link) leaveLoan() {
	if n := l.lent.loan; n != nil {
		l.lent = lent{}
		n.senders = slices.DeleteFunc(n.senders, func(other *link) bool { return other == l })
		l.adapter.freeIfDone(n)
	}
}

func (a *adapter) freeIfDone(n *loan) {
	if n.slab == nil || len(n.senders) > 0 && n.window.Tail() != n.end {
		return
	}
	d := &a.lender
	if err := n.slab.close(a.device); err != nil {
		d.err = errors.Join(errors.New("freeing a ring"), err)
	}
	n.slab = nil
	d.loans = slices.DeleteFunc(d.loans, func(other *loan) bool { return other == n })
}
