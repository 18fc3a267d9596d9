package sim

import (
	"encoding/binary"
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
