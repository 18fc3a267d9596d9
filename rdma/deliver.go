package rdma

import (
	"encoding/binary"
	"errors"
	"slices"
)

var errMalformed = errors.New("the peer sent a malformed packet")

// An arrival is a packet whose turn has come. It lies in a receive slot or in a ring.
type arrival struct {
	link    *link  // nil if its sender is gone
	rest    []byte // what is undelivered
	slot    int
	records bool // it has had one, and not only control messages
	done    bool // only its place remains to be given back

	position uint32
	loan     *loan // nil unless it lies in a ring
}

// arrive files a packet that came by SEND. Those that its sender wrote to a ring before
// it are in place by now, since a completion follows the bytes of all earlier requests.
func (a *adapter) arrive(l *link, packet []byte, slot int) {
	in := arrival{link: l, slot: slot} // It counts as malformed unless it gets its bytes.
	if len(packet) >= headerSize && !l.deaf {
		number, bell := binary.LittleEndian.Uint16(packet), packet[2]
		if n := l.lent.loan; number != l.arrived && n != nil && n.slab != nil {
			for number != l.arrived && a.takePacket(n, n.window.Next()) {
				continue
			}
			if number != l.arrived {
				a.sweep(n)
			}
		}
		if number == l.arrived {
			l.arrived++
			l.doze.hear(bell)
			in.rest = packet[headerSize:]
		}
	}
	a.inbox, a.ringLast = append(a.inbox, in), false
}

// deliver empties the inbox, or unless all is set, stops when a receiver has had enough.
// It returns the last receiver's hint.
func (a *adapter) deliver(all bool) (more bool) {
	for more = true; more || all; {
		l, record := a.nextRecord()
		if l == nil {
			break
		}
		more = l.receiver.Deliver(record)
		// Blanking a slot takes its line back from the device, so the last one waits until the program has replied.
		if in := &a.inbox[a.next]; !all && in.done && in.loan != nil && a.next == len(a.inbox)-1 {
			return more
		}
	}
	a.settle()
	return more
}

// nextRecord handles the control messages before the inbox's next record, and returns that
// with its link, or a nil link. The record is valid until the next call of settle.
func (a *adapter) nextRecord() (*link, []byte) {
	for a.settle(); a.next < len(a.inbox); a.settle() {
		in := &a.inbox[a.next]
		l := in.link
		if l == nil || l.deaf {
			in.done = true
			continue
		}
		if in.loan != nil && in.loan.slab == nil {
			in.rest = nil // The ring was freed on a sender's word that no packet was left.
		}
		if record, rest, ok := cutRecord(in.rest); ok {
			a.unread, in.rest, in.records, in.done = in.rest, rest, true, len(rest) == 0
			return l, record
		}
		err := errMalformed
		// A sender that leaves a ring says so by SEND, as that may free the ring.
		if kind, n, rest, ok := cutControl(in.rest); ok && (kind != leftControl || in.loan == nil) {
			in.rest, in.done = rest, len(rest) == 0
			err = l.onControl(kind, n)
		}
		if err != nil {
			l.deaf = true
			l.fail(err)
		}
	}
	return nil, nil
}

// settle gives back the place of the inbox's first packet, if that is done.
func (a *adapter) settle() {
	if a.next == len(a.inbox) || !a.inbox[a.next].done {
		return
	}
	in := &a.inbox[a.next]
	if in.records && !in.link.deaf {
		in.link.countPacket()
	}
	if in.loan != nil {
		a.releasePacket(in.loan, in.position, in.link)
	}
	if in.slot != noSlot {
		in.link.tally.undelivered--
		a.spend(in.slot)
	}
	*in = arrival{}
	// Harvests between polls can keep the inbox from ever emptying.
	if a.next++; a.next == len(a.inbox) {
		a.inbox, a.next = a.inbox[:0], 0
	} else if a.next >= receiveSlots {
		a.inbox, a.next = slices.Delete(a.inbox, 0, a.next), 0
	}
}

func cutRecord(packet []byte) (record, rest []byte, ok bool) {
	if len(packet) < lengthSize {
		return nil, nil, false
	}
	size, rest := int(binary.LittleEndian.Uint32(packet)), packet[lengthSize:]
	if size > len(rest) {
		return nil, nil, false
	}
	return rest[:size:size], rest[size:], true
}
