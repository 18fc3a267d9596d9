package collective

import (
	"reflect"

	"github.com/tryst/tryst/internal/sys/cpu"
)

// A Sum lets the engine add the pieces of a message to a buffer as they pass, which spares
// copying them to scratch space first. The first added bytes of the message are in acc already,
// and the others go to scratch.
type Sum struct {
	kind         reflect.Kind
	acc, scratch []byte
	added        int
}

// Land takes a piece of the message, whose place is a part of the receive's buffer. A nil Sum only copies.
func (s *Sum) Land(place, piece []byte) {
	n := 0
	if s != nil && len(place) > 0 && s.added < len(s.scratch) && &place[0] == &s.scratch[s.added] {
		n = cpu.Add(s.kind, s.acc[s.added:], piece)
		s.added += n
	}
	cpu.Copy(place[n:], piece[n:])
}
