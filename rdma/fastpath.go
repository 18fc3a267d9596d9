package rdma

import (
	"encoding/binary"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport"
)

const (
	// headSize is that of the two words of Put.
	headSize = 16
	// A harvest takes about as long as this many looks at memory, and a look at a ring as long as ringLook.
	harvestLooks, ringLook = 16, 2
	// While packets come by ring, the completion queue gets one turn in this many.
	harvestEvery = 128
)

// Put implements transport.FastPath.
func (l *link) Put(first, second uint64, body []byte) bool {
	const start = headerSize + lengthSize
	size := headSize + len(body)
	if start+size <= l.maxInline && l.steady() {
		// The device copies an inline packet at once, so a free slot can be used without taking it.
		s := l.adapter.pool.free[0]
		packet := s.bytes[:start+size]
		binary.LittleEndian.PutUint32(packet[headerSize:], uint32(size))
		fillRecord(packet[start:], first, second, body)
		l.postSteady(s, packet)
	} else {
		room := l.newRecord(size)
		if room == nil {
			return false
		}
		fillRecord(room, first, second, body)
		l.Flush()
	}
	// A rank that only sends, or hears only through rings, has no other reason to collect its completions.
	if l.unsignalled%8 == 2 && l.posted-l.retired > uint64(l.unsignalled) {
		l.adapter.harvest()
	}
	return true
}

func fillRecord(room []byte, first, second uint64, body []byte) {
	binary.LittleEndian.PutUint64(room, first)
	binary.LittleEndian.PutUint64(room[8:], second)
	copy(room[headSize:], body)
}

// steady reports whether the next packet can follow an unsignalled one, unsignalled and alone, with
// nothing to decide or to ask for.
func (l *link) steady() bool {
	a := l.adapter
	return l.holdsRoom && l.unsignalled+1 < a.depth/signalsPerQueue && a.unprobed && l.peerStarted && l.err == nil &&
		len(l.unposted) == 0 && l.owed == 0 && l.hasRoom() && len(a.pool.free) > 0 && l.sentPackets-l.credited < packetWindow &&
		(l.borrowed.loan != 0 || (l.sentPackets+1)%busyPackets != 0)
}

// postSteady is what is left of newRecord and Flush then. Its accounts come after the packet has left.
func (l *link) postSteady(s *slot, packet []byte) {
	a, batch := l.adapter, l.unposted[:1]
	batch[0] = cgo.Work{Op: cgo.Send, Buffer: cgo.Buffer{ID: l.queued, Addr: s.addr, Length: uint32(len(packet)), Key: s.key}}
	l.address(&batch[0], packet, 1)
	err := l.pair.Post(batch)
	a.requests.take(&l.heldRequests)
	a.counts.workRequests++
	l.entries[l.queued%sendDepth].records = 1
	l.queued++
	l.posted = l.queued
	l.sentPackets++
	l.packets++
	l.unconfirmed++
	l.unsignalled++
	if err != nil {
		l.postFailed(err)
	}
}

// Next implements transport.Reader. It leaves a rank with several ports to Poll.
func (b *bundle) Next(from transport.Link, looks int) (to transport.Receiver, record []byte, more bool) {
	if len(b.rails) > 1 {
		return nil, nil, false
	}
	return b.rails[0].Next(from, looks)
}

// Unread implements transport.Reader.
func (b *bundle) Unread() { b.rails[0].Unread() }

func (a *adapter) Next(from transport.Link, looks int) (to transport.Receiver, record []byte, more bool) {
	a.settle()
	a.tidy()
	for turn := 0; ; turn++ {
		if len(a.finished)+len(a.failing) > 0 {
			return nil, nil, false
		}
		if len(a.inbox) > 0 {
			if l, record := a.nextRecord(); l == nil {
				a.tidy()
			} else if named, _ := from.(*link); from == nil || named == l {
				return l.receiver, record, false
			} else {
				a.Unread()
				return nil, nil, false
			}
		}
		if looks <= 0 {
			return nil, nil, true
		}
		looks -= ringLook * len(a.lender.loans)
		if !a.ringsSuffice() && (!a.ringLast || len(a.inbox) > 0 || a.moves > 0 || len(a.lender.loans) == 0 ||
			turn%harvestEvery == harvestEvery-1 || looks <= 0) {
			a.harvest()
			looks -= harvestLooks
		}
	}
}

func (a *adapter) Unread() {
	in := &a.inbox[a.next]
	in.rest, in.done = a.unread, false
}
