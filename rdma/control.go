package rdma

// The two ends of a link keep their channels going with control messages, which travel
// in packets like records, and in order with them:
//
//	sender                       receiver
//	want (node, mailbox)    ->
//	                        <-   grant (loan, address, key, your number in it)
//	packets in the ring     ->
//	full (the tail I know)  ->
//	                        <-   room (the tail)
//	                        <-   recall
//	left (the loan's end)   ->
//	                        <-   credit (packets taken), with or without a ring
//
// A link owes at most one control message of each kind, so they need no queue.

import (
	"encoding/binary"
	"fmt"
	"slices"
)

type controlKind uint32

// Control messages that are owed together leave in this order.
const (
	creditControl controlKind = iota
	grantControl
	roomControl
	recallControl
	leftControl
	wantControl
	fullControl
	controlKinds
)

const (
	// A control message has controlFlag and its kind where a record has its length.
	controlFlag = 1 << 31
	controlSize = lengthSize + 24
)

type control struct {
	value   uint32 // a count, a position or a key
	loan    uint32
	node    uint64 // in a grant, the sender's number
	address uint64
}

func (n control) put(b []byte, kind controlKind) {
	binary.LittleEndian.PutUint32(b, controlFlag|uint32(kind))
	binary.LittleEndian.PutUint32(b[4:], n.value)
	binary.LittleEndian.PutUint32(b[8:], n.loan)
	binary.LittleEndian.PutUint64(b[12:], n.node)
	binary.LittleEndian.PutUint64(b[20:], n.address)
}

// cutControl returns the control message that packet begins with, if it does.
func cutControl(packet []byte) (kind controlKind, n control, rest []byte, ok bool) {
	if len(packet) < controlSize || binary.LittleEndian.Uint32(packet)&controlFlag == 0 {
		return 0, control{}, nil, false
	}
	return controlKind(binary.LittleEndian.Uint32(packet) &^ controlFlag), control{
		value: binary.LittleEndian.Uint32(packet[4:]), loan: binary.LittleEndian.Uint32(packet[8:]),
		node: binary.LittleEndian.Uint64(packet[12:]), address: binary.LittleEndian.Uint64(packet[20:]),
	}, packet[controlSize:], true
}

// owedControls are those that a link has yet to send.
type owedControls struct {
	controls [controlKinds]control
	owed     uint8 // a bit for each kind
	pressing bool  // they are worth a packet of their own
	listed   bool  // in adapter.telling
}

// mention lets a control message ride in the next packet that has room.
func (o *owedControls) mention(kind controlKind, n control) {
	o.controls[kind] = n
	o.owed |= 1 << kind
}

func (o *owedControls) withdraw(kind controlKind) { o.owed &^= 1 << kind }

// tell sends a control message by the end of this Poll, or once there is room.
func (l *link) tell(kind controlKind, n control) {
	l.mention(kind, n)
	if !l.listed {
		l.adapter.telling = append(l.adapter.telling, l)
	}
	l.pressing, l.listed = true, true
}

func (l *link) writeControls() {
	for kind := range controlKinds {
		if l.owed&(1<<kind) == 0 {
			continue
		}
		if !l.fits(controlSize) && (!l.pressing || !l.openPacket()) {
			return
		}
		l.controls[kind].put(l.extend(controlSize), kind)
		l.withdraw(kind)
		if kind == roomControl && l.lent.loan != nil {
			l.lent.told = l.controls[kind].value
			l.lent.reported = max(l.lent.reported, l.lent.told)
		}
	}
	l.pressing = false
}

func (a *adapter) sendControls() {
	a.telling = slices.DeleteFunc(a.telling, func(l *link) bool {
		if l.pressing {
			l.Flush()
		}
		l.listed = l.pressing && l.owed != 0 && l.err == nil
		return !l.listed
	})
}

// onControl returns an error if no correct peer could have sent the control message now.
func (l *link) onControl(kind controlKind, n control) error {
	valid := false
	switch kind {
	case creditControl:
		valid = l.onCredit(n.value)
	case grantControl:
		valid = l.onGrant(n)
	case roomControl:
		valid = l.borrowed.loan != 0 && l.borrowed.cursor.Free(l.borrowed.loan, n.value)
	case recallControl:
		valid = l.onRecall()
	case leftControl:
		valid = l.onLeft(n.value)
	case wantControl:
		valid = l.onWant(n)
	case fullControl:
		valid = l.onFull(n.value)
	}
	if !valid {
		return fmt.Errorf("the peer sent an impossible control message of kind %d: %+v", kind, n)
	}
	return nil
}
