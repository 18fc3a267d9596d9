package sim

import (
	"encoding/binary"

	"github.com/tryst/tryst/internal/transport"
)

// A shortLink is a link with a transport.Shortcut, as those of shared memory have.
type shortLink struct {
	*link
	lent []byte // the last record that Next gave
}

// offered returns l as the engine is to see it.
func (l *link) offered() transport.Link {
	if l.traits.Maps {
		return &shortLink{link: l}
	}
	return l
}

func (l *shortLink) Put(first, second uint64, body []byte) bool {
	if !l.Send(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, first), second), body) {
		return false
	}
	l.Flush()
	return true
}

func (l *shortLink) Next() (record []byte, ask bool) {
	clear(l.lent)
	switch {
	case l.muted:
		l.fail("rank %d asks for a record from rank %d after the link's end", l.rank, l.other.rank)
	case len(l.inbox) == 0:
		l.spin()
		return nil, l.chance(90)
	case l.chance(10):
		return nil, false // as if it were not in a lane
	}
	l.burn()
	l.saw(recordTaken)
	l.idle, l.lent = 0, l.take()
	return l.lent, false
}
