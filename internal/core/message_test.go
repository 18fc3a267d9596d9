package core

import (
	"errors"
	"testing"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

func TestClosingPeerCannotStagePastTheLimitBitByBit(t *testing.T) {
	s := newScript(t, rendezvous.Auto)
	p := s.engine.peers[1]
	s.say(wire.Control{Kind: wire.Goodbye})
	s.do(func() { p.pulled = forcedStagingLimit - long })
	for seq := range uint64(2) {
		s.do(func() {
			if !p.up() {
				t.Errorf("cut off within the limit: %v", p.trouble)
			}
		})
		s.say(wire.Control{Kind: wire.RTS, Protocol: uint8(rendezvous.Hybrid), Length: long})
		s.say(wire.Control{Kind: wire.Staged, Seq: seq + 1})
	}
	s.do(func() {
		if !errors.Is(p.trouble, errs.ErrOverLimit) {
			t.Errorf("got %v", p.trouble)
		}
	})
}
