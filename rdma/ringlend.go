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
	// Room is reported with a reply after this many packets, and alone after twice as many.
	reportEvery = eager.RingSlots / 4
	// A shared ring is searched for packets behind a stalled sender's slot at one in so many idle looks.
	sweepEvery = 16
)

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
	members []*link // by their numbers, which are never used again; nil for one that has left
	senders []*link // have been granted it, and have not left

	reported  uint32 // the tail that a sender was last told
	stalls    int
	idleLooks uint
	lastUsed  uint64
	recalled  bool
	end       uint32 // of the last reservation, or unknownEnd
}

// lent is a link's part in a loan to its peer's node.
type lent struct {
	*loan  // nil without one
	member int
	told   uint32
}

func (l *link) onWant(want control) bool {
	if l.adapter.lender.name == 0 || want.address > math.MaxUint64-mailboxSize {
		return false
	}
	if l.lent.loan != nil || l.err != nil {
		return true // the grant is on its way, or would never arrive
	}
	if !l.adapter.mailboxes.take(l.adapter.device, &l.doze) {
		return true
	}
	l.doze.peerAddr, l.doze.peerKey = want.address, want.value
	if loan := l.adapter.loanFor(want.node); loan != nil && len(loan.members) <= math.MaxUint16 {
		loan.senders = append(loan.senders, l)
		loan.lastUsed = l.adapter.lender.clock
		l.lent = lent{loan: loan, member: len(loan.members)}
		loan.members = append(loan.members, l)
		l.tell(grantControl, control{loan: loan.number, node: uint64(l.lent.member), address: loan.slab.memory.Addr, value: loan.slab.memory.RemoteKey})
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
			d.loans = append(d.loans, &loan{number: d.lastLoan, node: node, slab: slab, window: eager.NewRingWindow(slab.bytes), end: unknownEnd})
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

// lookAtRings files the next packet of each ring that has one, and reports whether any had.
// It makes no call into C.
func (a *adapter) lookAtRings() (found bool) {
	for _, n := range a.lender.loans {
		if a.takePacket(n, n.window.Next()) {
			found = true
		} else if n.idleLooks++; len(n.members) > 1 && (n.idleLooks%sweepEvery == 0 || n.window.HasGap()) {
			found = a.sweep(n) || found
		}
	}
	return found
}

// sweep files every packet of a ring whose turn has come, wherever it lies. A sender's
// packets lie in the order of their numbers, so one pass finds them all.
func (a *adapter) sweep(n *loan) (found bool) {
	for position := n.window.Next(); position != n.window.Tail()+eager.RingSlots; position++ {
		found = a.takePacket(n, position) || found
	}
	return found
}

func (a *adapter) sweepAll() {
	for _, n := range a.lender.loans {
		a.sweep(n)
	}
}

// takePacket files the packet at a position, if it has landed and is the next of its link.
// One whose sender is gone is filed without a link, so that its slot is released.
func (a *adapter) takePacket(n *loan, position uint32) bool {
	packet, member, number := n.window.Look(position)
	if packet == nil {
		return false
	}
	var l *link
	if int(member) < len(n.members) {
		l = n.members[member]
	}
	if l != nil && !l.deaf {
		if number != l.arrived {
			a.ringLast = false // An earlier packet may be in the completion queue.
			return false
		}
		l.arrived++
	}
	n.window.Take(position)
	a.inbox = append(a.inbox, arrival{link: l, slot: noSlot, rest: packet[headerSize:], loan: n, position: position})
	a.news, a.ringLast = true, true
	return true
}

// releasePacket gives a slot back. Its sender, unless that is nil, tells its node of the room.
// If it is stopped, the others find the ring full, and are told then.
func (a *adapter) releasePacket(n *loan, position uint32, sender *link) {
	if n.slab == nil || !n.window.Release(position) {
		return
	}
	n.stalls = 0
	switch tail := n.window.Tail(); {
	case n.recalled:
		a.freeIfDone(n)
	case sender == nil || sender.deaf:
	case tail-n.reported >= 2*reportEvery:
		sender.tell(roomControl, control{value: tail})
	case tail-n.reported >= reportEvery:
		sender.mention(roomControl, control{value: tail})
	}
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
		l.tell(roomControl, control{value: n.window.Tail()})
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
		n.members[l.lent.member], l.lent = nil, lent{}
		l.withdraw(roomControl)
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
