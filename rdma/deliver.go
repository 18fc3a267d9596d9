package rdma

import (
	"encoding/binary"
	"errors"
	"slices"
)

var (
	errMalformed  = errors.New("the peer sent a malformed packet")
	errUnreserved = errors.New("the peer wrote to a place in a ring that it cannot have reserved")
)

// An arrival is a packet that has taken a receive slot. It lies there or in a ring.
type arrival struct {
	link    *link
	slot    int
	rest    []byte // what is undelivered; of a packet in a ring, nil at first
	records bool   // it has had one, and not only control messages

	inRing   bool
	position uint32
	length   int
}

// deliver empties the inbox, or unless all is set, stops when a receiver has had enough.
func (a *adapter) deliver(all bool) {
	for more := true; (more || all) && a.next < len(a.inbox); {
		in := &a.inbox[a.next]
		l := in.link
		if !l.deaf {
			var err error
			if more, err = in.deliverNext(); err != nil {
				l.deaf = true
				l.fail(err)
			}
		}
		if l.deaf || len(in.rest) == 0 {
			a.spend(in.slot)
			*in = arrival{}
			a.next++
		}
	}
	// Harvests between polls can keep the inbox from ever emptying.
	if a.next == len(a.inbox) || a.next >= receiveSlots {
		a.inbox, a.next = slices.Delete(a.inbox, 0, a.next), 0
	}
}

// deliverNext hands on one record or control message, and returns the receiver's hint.
func (in *arrival) deliverNext() (more bool, err error) {
	l := in.link
	if in.inRing && in.rest == nil {
		if in.rest = l.ringPacket(in.position, in.length); in.rest == nil {
			return true, errUnreserved
		}
	}
	if record, rest, ok := cutRecord(in.rest); ok {
		in.rest, in.records = rest, true
		more = l.receiver.Deliver(record)
	} else if kind, n, rest, ok := cutControl(in.rest); ok && (kind != leftControl || !in.inRing) {
		// A sender that leaves a ring says so by SEND, as that may free the ring.
		in.rest, more, err = rest, true, l.onControl(kind, n)
	} else {
		return true, errMalformed
	}
	if len(in.rest) == 0 && err == nil {
		if in.records {
			l.countPacket()
		}
		if in.inRing {
			l.releasePacket(in.position, in.length)
		}
	}
	return more, err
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
