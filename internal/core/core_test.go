package core

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

const long = 32 << 10

func bytesOf(n int) Buffer { return Buffer{Bytes: make([]byte, n)} }

func short(tag uint32, flags wire.Flags, length int) []byte {
	record := make([]byte, wire.EnvelopeSize+length)
	wire.Envelope{Flags: flags, Tag: tag}.Put((*[wire.EnvelopeSize]byte)(record))
	return record
}

func (s *script) expect(t *testing.T, want ...wire.Kind) {
	t.Helper()
	if got := s.heard(); !slices.Equal(got, want) {
		t.Fatalf("the engine sent records of kinds %v, want %v", got, want)
	}
}

func pending(t *testing.T, r Request) {
	t.Helper()
	if _, ended, err := r.Test(); ended {
		t.Fatalf("the request has ended, with %v", err)
	}
}

func outcome(t *testing.T, r Request) error {
	t.Helper()
	_, ended, err := r.Test()
	if !ended {
		t.Fatal("the request is pending")
	}
	return err
}

func isPeerError(err error) bool {
	_, ok := errors.AsType[*errs.PeerError](err)
	return ok
}

func TestExposedReceiveOutlivesItsPeerUntilTheFence(t *testing.T) {
	s := newScript(t, rendezvous.ReceiverPut)
	r := s.world.Irecv(1, 0, bytesOf(long), Caller{})
	s.expect(t, wire.RTR)
	s.do(func() { s.unfenced = true })
	s.die()
	pending(t, r)
	s.do(func() { s.unfenced = false })
	if err := outcome(t, r); !isPeerError(err) {
		t.Errorf("got %v", err)
	}
}

func TestCancelledReceiveMatchesUntilItsOfferIsWithdrawn(t *testing.T) {
	s := newScript(t, rendezvous.ReceiverPut)
	first, second := s.world.Irecv(1, 0, bytesOf(long), Caller{}), s.world.Irecv(1, 0, bytesOf(long), Caller{})
	first.Cancel()
	second.Cancel()
	s.expect(t, wire.RTR, wire.RTR, wire.Withdraw)
	s.say(wire.Control{Kind: wire.RTS, Protocol: uint8(rendezvous.ReceiverPut), Length: long})
	s.say(wire.Control{Kind: wire.Withdrawn})
	pending(t, first)
	s.say(wire.Control{Kind: wire.Written, Seq: 1})
	if err1, err2 := outcome(t, first), outcome(t, second); err1 != nil || !errors.Is(err2, errs.ErrCanceled) {
		t.Errorf("got %v and %v", err1, err2)
	}
}

func TestRefusedMoveIsRelayed(t *testing.T) {
	s := newScript(t, rendezvous.SenderPut)
	s.do(func() { s.outcome = transport.Refused })
	r := s.world.Isend(1, 0, bytesOf(long), Caller{})
	s.say(wire.Control{Kind: wire.CTS, Seq: 1, Length: long, Region: wire.Region{Len: long}})
	if err := outcome(t, r); err != nil || s.world.Stats().Moved["relay"] != long {
		t.Errorf("got %v, and %v", err, s.world.Stats())
	}
}

func TestSendWithoutCreditEndsWhenCreditComes(t *testing.T) {
	s := newScript(t, rendezvous.Auto)
	for range s.engine.limits.Window / smallLimit {
		if err := outcome(t, s.world.Isend(1, 0, bytesOf(smallLimit), Caller{})); err != nil {
			t.Fatal(err)
		}
	}
	s.heard()
	r := s.world.Isend(1, 0, bytesOf(smallLimit), Caller{})
	s.expect(t, wire.RTS)
	pending(t, r)
	s.say(wire.Control{Kind: wire.Credit, Length: smallLimit})
	s.expect(t, wire.Payload)
	if err := outcome(t, r); err != nil {
		t.Error(err)
	}
}

func TestLostMessageIsNotSkippedInSilence(t *testing.T) {
	s := newScript(t, rendezvous.Auto)
	s.say(wire.Control{Kind: wire.RTS, Protocol: uint8(rendezvous.Hybrid), Length: long})
	s.deliver(short(0, 0, 8))
	s.die()
	lost, delivered := outcome(t, s.world.Irecv(1, 0, bytesOf(long), Caller{})), outcome(t, s.world.Irecv(1, 0, bytesOf(long), Caller{}))
	if !isPeerError(lost) || delivered != nil {
		t.Errorf("got %v, then %v", lost, delivered)
	}
}

func TestPeerThatIgnoresItsCreditIsCutOff(t *testing.T) {
	s := newScript(t, rendezvous.Auto)
	r := s.world.Irecv(1, 1, bytesOf(8), Caller{})
	for range s.engine.limits.Window/smallLimit + 1 {
		s.deliver(short(0, 0, smallLimit))
	}
	if err := outcome(t, r); !errors.Is(err, errs.ErrOverLimit) {
		t.Errorf("got %v", err)
	}
}

func TestSendOnAClosedCommunicatorSaysSoIfRefused(t *testing.T) {
	s := newScript(t, rendezvous.Auto)
	r := s.world.Issend(1, 0, bytesOf(8), Caller{})
	s.do(func() { r.op.abort(errs.ErrClosed) })
	s.say(wire.Control{Kind: wire.Refused, Seq: 1})
	if err := outcome(t, r); !errors.Is(err, errs.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestSecondCloseWaitsForTheFirst(t *testing.T) {
	s := newScript(t, rendezvous.Auto)
	s.do(func() { s.undrained = true })
	first := make(chan error)
	go func() { first <- s.world.Close(t.Context()) }()
	for !slices.Contains(s.heard(), wire.Goodbye) {
		runtime.Gosched()
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	early := s.world.Close(ended)
	s.do(func() { s.undrained = false })
	if err := errors.Join(<-first, s.world.Close(ended)); err != nil || !errors.Is(early, errs.ErrCanceled) {
		t.Errorf("during the first Close: %v; after it: %v", early, err)
	}
}

// nonsense returns a well-formed record whose fields are often just plausible.
func nonsense(random *rand.Rand) []byte {
	size := func() int { return []int{0, 8, long / 2, long, long + 1, 1 << 62}[random.IntN(6)] }
	kind := wire.Kind(1 + random.IntN(int(wire.Broken)))
	if random.IntN(3) == 0 {
		kind = wire.RTS
	}
	flags, seq := wire.Flags(random.Uint32()), random.Uint64N(4)
	switch kind {
	case wire.Short:
		return short(random.Uint32N(2), flags, min(size(), 2*smallLimit))
	case wire.More, wire.Data, wire.Payload:
		record := make([]byte, wire.PieceSize+min(size(), long/2))
		wire.Piece{Kind: kind, Flags: flags, Seq: seq, Offset: size()}.Put((*[wire.PieceSize]byte)(record))
		return record
	}
	c := wire.Control{
		Kind: kind, Flags: flags, Protocol: uint8(random.IntN(int(rendezvous.NumProtocols))), Seq: seq,
		Context: random.Uint32N(8) / 6, Tag: random.Uint32N(2), Length: size(), Offset: size() * random.IntN(2),
		Region: wire.Region{Len: uint64(size())},
	}
	return c.Put(new([wire.MaxControlSize]byte))
}

func TestNonsenseNeverPanicsOrStrandsARequest(t *testing.T) {
	for seed := range uint64(4000) {
		if !t.Run("", func(t *testing.T) { talkNonsense(t, rand.New(rand.NewPCG(seed, 0))) }) {
			t.Fatalf("seed %d", seed)
		}
	}
}

func talkNonsense(t *testing.T, random *rand.Rand) {
	s := newScript(t, rendezvous.Forceable()[random.IntN(len(rendezvous.Forceable()))])
	s.do(func() {
		s.outcome = []transport.Outcome{transport.Finished, transport.Retry, transport.Refused}[random.IntN(3)]
	})
	var requests []Request
	for range 24 {
		buf, tag := bytesOf([]int{8, long}[random.IntN(2)]), random.IntN(2)
		switch step := random.IntN(10); {
		case step < 3:
			start := []func(int, int, Buffer, Caller) Request{s.world.Isend, s.world.Issend, s.world.Irecv}[step]
			requests = append(requests, start(1, tag, buf, Caller{}))
		case step == 3:
			requests = append(requests, s.world.Irecv(AnySource, tag, buf, Caller{}))
		case step == 4 && len(requests) > 0:
			requests[random.IntN(len(requests))].Cancel()
		default:
			s.deliver(nonsense(random))
		}
	}
	s.die()
	for _, r := range requests {
		_ = outcome(t, r)
	}
	s.do(func() {
		if e := s.engine; e.transfers != 0 || e.stager.bytes != 0 {
			t.Errorf("%d transfers and %d staged bytes remain", e.transfers, e.stager.bytes)
		}
	})
}

// Close ends a link in this way too, while the peer lives and would miss the message.
func TestASendIsNotStagedOnceItsLinkIsDown(t *testing.T) {
	s := newScript(t, rendezvous.Hybrid)
	var cut func()
	cut = func() {
		if s.world.engine.transfers == 0 {
			s.onPoll = cut
		} else {
			s.receiver.Down(io.EOF)
		}
	}
	s.do(func() { s.onPoll = cut })
	err := s.world.Send(t.Context(), 1, 0, bytesOf(long), Caller{})
	if _, ok := errors.AsType[*errs.PeerError](err); !ok {
		t.Errorf("got %v", err)
	}
}
