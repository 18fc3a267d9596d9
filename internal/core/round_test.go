package core

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// The partner has delivered its half and given up, so only the notice can end ours.
func TestBrokenNoticeWhileASendStartsEndsIt(t *testing.T) {
	s := newScript(t, rendezvous.SenderPut)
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

func TestACancelledStepWarnsBeforeItRetracts(t *testing.T) {
	s := newScript(t, rendezvous.SenderPut)
	ctx, cancel := context.WithCancel(t.Context())
	var answer func()
	answer = func() {
		s.onPoll = answer
		if s.world.engine.transfers == 0 {
			return
		}
		if cancel(); s.world.rounds.Broken != nil {
			s.onPoll = nil
			s.receiver.Deliver((&wire.Control{Kind: wire.Retracted, Seq: 1}).Put(new([wire.MaxControlSize]byte)))
		}
	}
	s.do(func() { s.onPoll = answer })
	err := s.world.Collective(ctx, nil, nil, func(g collective.Group) error {
		return collective.Bcast(g, 0, make([]byte, long))
	})
	heard := s.heard()
	if notice := slices.Index(heard, wire.Broken); !errors.Is(err, errs.ErrCanceled) || notice < 0 || notice > slices.Index(heard, wire.Retract) {
		t.Errorf("got %v, and the peer heard %v", err, heard)
	}
}
