package sim

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/tryst/tryst/internal/transport"
)

// A fastLink is a link with a transport.FastPath, as those of shared memory have.
type fastLink struct{ *link }

// offered returns l as the engine is to see it.
func (l *link) offered() transport.Link {
	if l.traits.Maps {
		return &fastLink{link: l}
	}
	return l
}

func (l *fastLink) Put(first, second uint64, body []byte) bool {
	if !l.Send(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, first), second), body) {
		return false
	}
	l.Flush()
	return true
}

func (l *fastLink) ClaimWord(own bool, index int) *atomic.Uint64 {
	if own {
		return &l.claims[index]
	}
	return &l.other.claims[index]
}

var recordTaken = branch("a waiter took a record itself")

// A readerPort is a port with a transport.Reader, as that of shared memory has.
type readerPort struct{ *port }

// via returns l's port as the engine is to see it.
func (l *link) via() transport.Transport {
	if l.traits.Maps {
		return readerPort{l.port}
	}
	return l.port
}

func (t readerPort) Next(from transport.Link, looks int) (to transport.Receiver, record []byte, more bool) {
	clear(t.lent)
	for range min(looks, 1+t.random.IntN(40)) {
		var l *link
		if named, ok := from.(*fastLink); ok {
			l = named.link
		} else if len(t.ready) > 0 {
			l = oneOf(t.scheduler, t.ready...)
		}
		switch {
		case l != nil && l.muted, t.chance(5): // The latter is as if the record were not in a lane.
			return nil, nil, false
		case l == nil || len(l.inbox) == 0:
			t.spin()
		default:
			t.burn()
			t.saw(recordTaken)
			t.idle, t.lent, t.lender = 0, l.take(), l
			return l.receiver, t.lent, false
		}
	}
	return nil, nil, true
}

func (t readerPort) Unread() {
	t.lender.inbox, t.lent = slices.Insert(t.lender.inbox, 0, t.lent), nil
}
