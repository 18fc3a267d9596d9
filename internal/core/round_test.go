package core

import (
	"slices"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/collective"
	"github.com/tryst/tryst/internal/wire"
)

// The partner has delivered its half and given up, so only the notice can end ours.
func TestBrokenNoticeWhileASendStartsEndsIt(t *testing.T) {
	s := newScript(t, wire.SenderPut)
	var interfere func()
	interfere = func() {
		if s.world.collectives.posted.Len() == 0 {
			s.onPoll = interfere // the exchange has not begun
			return
		}
		half := make([]byte, wire.EnvelopeSize)
		wire.Envelope{Context: 1, Tag: 1}.Put((*[wire.EnvelopeSize]byte)(half))
		s.receiver.Deliver(half)
		s.receiver.Deliver((&wire.Control{Kind: wire.Broken, Seq: 1, Offset: 1}).Put(new([wire.MaxControlSize]byte)))
	}
	s.do(func() { s.onPoll = interfere })
	err := s.world.Collective(t.Context(), nil, nil, func(g collective.Group) error {
		return g.Exchange(1, make([]byte, long), nil)
	})
	if err == nil || !strings.Contains(err.Error(), "failed on rank 1") {
		t.Errorf("got %v", err)
	}
	if slices.Contains(s.heard(), wire.RTS) {
		t.Error("the send began all the same")
	}
}
