package rdma

// The two ends of a link keep their channels going with notes, which travel in
// packets like records, and in order with them:
//
//	sender                       receiver
//	want (my node)          ->
//	                        <-   grant (loan, address, key)
//	packets in the ring     ->
//	full (the tail I know)  ->
//	                        <-   room (the tail)
//	                        <-   recall
//	left (the loan's end)   ->
//	                        <-   credit (packets taken), with or without a ring
//
// A link owes at most one note of each kind, so they need no queue.

import (
	"encoding/binary"
	"fmt"
	"slices"
)

type noteKind uint32

// Notes that are owed together leave in this order.
const (
	creditNote noteKind = iota
	grantNote
	roomNote
	recallNote
	leftNote
	wantNote
	fullNote
	noteKinds
)

const (
	// A note has noteFlag and its kind where a record has its length.
	noteFlag = 1 << 31
	noteSize = lengthSize + 24
)

type note struct {
	value   uint32 // a count, a position or a key
	loan    uint32
	node    uint64
	address uint64
}

func (n note) put(b []byte, kind noteKind) {
	binary.LittleEndian.PutUint32(b, noteFlag|uint32(kind))
	binary.LittleEndian.PutUint32(b[4:], n.value)
	binary.LittleEndian.PutUint32(b[8:], n.loan)
	binary.LittleEndian.PutUint64(b[12:], n.node)
	binary.LittleEndian.PutUint64(b[20:], n.address)
}

// cutNote returns the note that packet begins with, if it does.
func cutNote(packet []byte) (kind noteKind, n note, rest []byte, ok bool) {
	if len(packet) < noteSize || binary.LittleEndian.Uint32(packet)&noteFlag == 0 {
		return 0, note{}, nil, false
	}
	return noteKind(binary.LittleEndian.Uint32(packet) &^ noteFlag), note{
		value: binary.LittleEndian.Uint32(packet[4:]), loan: binary.LittleEndian.Uint32(packet[8:]),
		node: binary.LittleEndian.Uint64(packet[12:]), address: binary.LittleEndian.Uint64(packet[20:]),
	}, packet[noteSize:], true
}

// owedNotes are those that a link has yet to send.
type owedNotes struct {
	notes    [noteKinds]note
	owed     uint8 // a bit for each kind
	pressing bool  // they are worth a packet of their own
	listed   bool  // in adapter.telling
}

// mention lets a note ride in the next packet that has room.
func (o *owedNotes) mention(kind noteKind, n note) {
	o.notes[kind] = n
	o.owed |= 1 << kind
}

func (o *owedNotes) withdraw(kind noteKind) { o.owed &^= 1 << kind }

// tell sends a note by the end of this Poll, or once there is room.
func (l *link) tell(kind noteKind, n note) {
	l.mention(kind, n)
	if !l.listed {
		l.adapter.telling = append(l.adapter.telling, l)
	}
	l.pressing, l.listed = true, true
}

func (l *link) writeNotes() {
	for kind := range noteKinds {
		if l.owed&(1<<kind) == 0 {
			continue
		}
		if !l.fits(noteSize) && (!l.pressing || !l.openPacket()) {
			return
		}
		l.notes[kind].put(l.extend(noteSize), kind)
		l.withdraw(kind)
	}
	l.pressing = false
}

func (a *adapter) sendNotes() {
	a.telling = slices.DeleteFunc(a.telling, func(l *link) bool {
		if l.pressing {
			l.Flush()
		}
		l.listed = l.pressing && l.owed != 0 && l.err == nil
		return !l.listed
	})
}

// onNote returns an error if no correct peer could have sent the note now.
func (l *link) onNote(kind noteKind, n note) error {
	valid := false
	switch kind {
	case creditNote:
		valid = l.onCredit(n.value)
	case grantNote:
		valid = l.onGrant(n)
	case roomNote:
		valid = l.borrowed.loan != 0 && l.borrowed.cursor.Free(l.borrowed.loan, n.value)
	case recallNote:
		valid = l.onRecall()
	case leftNote:
		valid = l.onLeft(n.value)
	case wantNote:
		valid = l.onWant(n.node)
	case fullNote:
		valid = l.onFull(n.value)
	}
	if !valid {
		return fmt.Errorf("the peer sent an impossible note of kind %d: %+v", kind, n)
	}
	return nil
}
