package rdma

import (
	"encoding/binary"

	"github.com/tryst/tryst/internal/transport"
)

const (
	// A harvest takes about as long as this many looks at memory, and a look at a ring as long as ringLook.
	harvestLooks, ringLook = 16, 2
	// While packets come by ring, the completion queue gets one turn in this many.
	harvestEvery = 128
)

// Put implements transport.FastPath.
func (l *link) Put(first, second uint64, body []byte) bool {
	room := l.newRecord(16 + len(body))
	if room == nil {
		return false
	}
	binary.LittleEndian.PutUint64(room, first)
	binary.LittleEndian.PutUint64(room[8:], second)
	copy(room[16:], body)
	l.Flush()
	// A rank that only sends, or hears only through rings, has no other reason to collect its completions.
	if l.unsignalled%8 == 2 && l.posted-l.retired > uint64(l.unsignalled) {
		l.adapter.harvest()
	}
	return true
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
