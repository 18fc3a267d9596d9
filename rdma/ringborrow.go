package rdma

// A sender chooses between the ring and SEND for each packet, as it posts it. The
// receiver merges the two by the packets' numbers, so a ring that is full, stalled
// or recalled never makes a record wait.

import (
	"math"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/eager"
)

const (
	// A sender without a ring asks for one after every so many packets.
	busyPackets = 16
	// unknownEnd is the end of a loan that a later one has replaced in the table.
	unknownEnd = math.MaxUint32
)

// borrowed is a link's share in the ring that its peer has lent to this node.
type borrowed struct {
	lender  uint64 // the peer's name in the node's table
	cursor  eager.RingCursor
	asked   bool   // so cursor is set
	loan    uint32 // 0 without a ring
	address uint64
	key     uint32
	member  uint16 // what this sender is called in the ring
}

// askForRing is called for each new packet of records.
func (l *link) askForRing() {
	b := &l.borrowed
	if b.loan != 0 || b.lender == 0 || l.sentPackets%busyPackets != 0 {
		return
	}
	table := l.adapter.node.table.Load()
	if table != nil && !b.asked {
		b.cursor, b.asked = eager.FindRing(table.memory, b.lender)
	}
	if b.asked && l.adapter.mailboxes.take(l.adapter.device, &l.doze) {
		l.mention(wantControl, control{node: table.name, address: l.doze.addr, value: l.adapter.mailboxes.slab.memory.RemoteKey})
	}
}

// aimAtRing turns the SEND of a packet into a write to the ring, if it can reserve a slot.
func (l *link) aimAtRing(work *cgo.Work, packet []byte, number uint16) bool {
	b := &l.borrowed
	if b.loan == 0 {
		return false
	}
	sealed, ok := eager.Seal(packet, b.member, number)
	if !ok {
		return false
	}
	position, ok := b.cursor.Reserve(b.loan)
	if !ok {
		l.mention(fullControl, control{value: b.cursor.Tail(b.loan)})
		return false
	}
	work.Op, work.Length = cgo.Write, uint32(sealed)
	work.RemoteAddr, work.RemoteKey = b.address+uint64(eager.RingOffset(position)), b.key
	return true
}

// onGrant cannot check the address and key, but the peer's device does.
func (l *link) onGrant(grant control) bool {
	b := &l.borrowed
	if !b.asked || l.doze.mailbox == nil || grant.node > math.MaxUint16 || b.loan != 0 || grant.loan == 0 || grant.address > math.MaxUint64-eager.RingMemory {
		return false
	}
	b.loan, b.address, b.key, b.member = grant.loan, grant.address, grant.value, uint16(grant.node)
	b.cursor.Open(b.loan)
	l.withdraw(wantControl)
	return true
}

// onRecall answers after every packet that this link has written to the ring.
func (l *link) onRecall() bool {
	b := &l.borrowed
	if b.loan == 0 {
		return false
	}
	end, known := b.cursor.Close(b.loan)
	if !known {
		end = unknownEnd
	}
	b.loan = 0
	l.withdraw(fullControl)
	l.tell(leftControl, control{value: end})
	return true
}
