package rdma

// packetWindow is how many packets of records a link may have sent that its peer has
// not taken. No sender can then keep the shared receive queue empty for the others.
// Control messages need no credit, since each answers something that their receiver did.
const packetWindow = receiveSlots / 2

func (l *link) onCredit(taken uint32) bool {
	if taken-l.credited > l.sentPackets-l.credited {
		return false
	}
	l.credited = taken
	return true
}

// countPacket returns credit: with a reply if one comes in time, and else alone.
func (l *link) countPacket() {
	if l.adapter.lender.clock++; l.lent.loan != nil {
		l.lent.lastUsed = l.adapter.lender.clock
	}
	l.takenPackets++
	if l.owed&(1<<creditControl) == 0 {
		l.reportedPackets = l.controls[creditControl].value
	}
	switch unreported := l.takenPackets - l.reportedPackets; {
	case unreported >= packetWindow/2:
		l.tell(creditControl, control{value: l.takenPackets})
	case unreported >= packetWindow/4:
		l.mention(creditControl, control{value: l.takenPackets})
	}
}
