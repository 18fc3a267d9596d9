package core

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/inspect"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

func TestSnapshotFindsEveryPendingCall(t *testing.T) {
	s := newScript(t, rendezvous.SenderPut)
	s.world.Issend(1, 1, bytesOf(8), Caller{})
	s.world.Isend(1, 2, bytesOf(long), Caller{})
	s.world.Isend(1, 3, bytesOf(long), Caller{}).Cancel()
	s.world.Irecv(1, 4, bytesOf(long), Caller{})
	s.say(wire.Control{Kind: wire.RTS, Protocol: uint8(rendezvous.SenderPut), Tag: 4, Length: long})
	s.world.Irecv(1, 5, bytesOf(8), Caller{})
	s.world.Irecv(1, 5, bytesOf(8), Caller{})
	s.deliver(short(6, 0, 3))
	s.say(wire.Control{Kind: wire.RTS, Protocol: uint8(rendezvous.SenderPut), Tag: 7, Length: long})
	s.world.Irecv(AnySource, 8, bytesOf(1), Caller{})

	got := s.engine.Snapshot()
	row := func(peer, tag, length int, state inspect.Text, count int) inspect.Message {
		return inspect.Message{Peer: peer, Tag: tag, Bytes: length, State: state, Count: count}
	}
	requests := []inspect.Request{
		{Call: "recv", Message: row(inspect.Any, 8, 1, "unmatched", 1)},
		{Call: "ssend", Message: row(1, 1, 8, "unmatched", 1)},
		{Call: "send", Message: row(1, 2, long, "unmatched", 1)},
		{Call: "send", Message: row(1, 3, long, "cancelling", 1)},
		{Call: "recv", Message: row(1, 4, long, "transferring", 1)},
		{Call: "recv", Message: row(1, 5, 8, "unmatched", 2)},
	}
	if !slices.Equal(got.Requests, requests) || !got.Moving || got.Waits != nil {
		t.Errorf("got %+v", got)
	}
	if !slices.Equal(got.Unexpected, []inspect.Message{row(1, 6, 3, "here", 1), row(1, 7, long, "at its sender", 1)}) {
		t.Errorf("unexpected: %+v", got.Unexpected)
	}

	s.die()
	if got = s.engine.Snapshot(); got.Requests != nil || got.Peers[0].State != "failed" || got.Unexpected[1].State != "lost with its sender" {
		t.Errorf("after the peer's death: %+v", got)
	}
	s.world.Revoke()
	if got = s.engine.Snapshot(); !slices.Equal(got.Revoked, []int{0}) {
		t.Errorf("revoked: %v", got.Revoked)
	}
}

// blockedIn returns a snapshot taken while call blocks.
func blockedIn(t *testing.T, s *script, call func(context.Context)) inspect.Snapshot {
	ctx, cancel := context.WithCancel(t.Context())
	var caller sync.WaitGroup
	defer caller.Wait()
	defer s.die()
	defer cancel()
	caller.Go(func() { call(ctx) })
	for {
		if got := s.engine.Snapshot(); len(got.Waits) > 0 {
			return got
		}
		time.Sleep(time.Millisecond)
	}
}

func TestSnapshotSaysWhomAGoroutineNeeds(t *testing.T) {
	recv := func(s *script, src int) Request { return s.world.Irecv(src, 0, bytesOf(8), Caller{}) }
	cancelled := func(s *script) Request {
		r := s.world.Issend(1, 0, bytesOf(8), Caller{})
		r.Cancel()
		return r
	}
	for name, c := range map[string]struct {
		call func(context.Context, *script)
		want string
	}{
		"probe":     {func(ctx context.Context, s *script) { _, _ = s.world.Probe(ctx, 1, 0, 0) }, "[{[[1]] false}]"},
		"agreement": {func(ctx context.Context, s *script) { _, _ = s.world.Agree(ctx, true) }, "[{[] true}]"},
		"barrier":   {func(ctx context.Context, s *script) { _ = s.world.Collective(ctx, nil, nil, collective.Barrier) }, "[{[[1]] false}]"},
		"started barrier": {func(ctx context.Context, s *script) {
			_ = WaitAll(ctx, []Request{s.world.StartCollective(nil, nil, collective.Barrier)})
		}, "[{[[1]] false}]"},
		"any source": {func(ctx context.Context, s *script) { _, _ = recv(s, AnySource).Wait(ctx) }, "[{[[1]] false}]"},
		"both halves": {func(ctx context.Context, s *script) {
			_, _ = s.world.Sendrecv(ctx, 1, 0, bytesOf(long), 0, 0, bytesOf(8), Caller{})
		}, "[{[[0] [1]] false}]"},
		"either": {func(ctx context.Context, s *script) {
			_, _, _ = WaitAny(ctx, []Request{recv(s, 1), recv(s, 0), recv(s, 1)})
		}, "[{[[0 1]] false}]"},
		"either, of which one needs no call": {func(ctx context.Context, s *script) {
			_, _, _ = WaitAny(ctx, []Request{recv(s, 1), cancelled(s)})
		}, "[{[] false}]"},
	} {
		s := newScript(t, rendezvous.SenderGet)
		got := blockedIn(t, s, func(ctx context.Context) { c.call(ctx, s) })
		if fmt.Sprint(got.Waits) != c.want || !got.Requests[0].Blocked {
			t.Errorf("%s: got %v, want %s, with %+v", name, got.Waits, c.want, got.Requests)
		}
	}
}

func TestSnapshotTakesNoHelperForABlockedGoroutine(t *testing.T) {
	s := newScript(t, rendezvous.Auto)
	s.world.StartCollective(nil, nil, collective.Barrier)
	got := s.engine.Snapshot()
	if len(got.Requests) != 1 || !got.Requests[0].Collective || got.Requests[0].Blocked || got.Waits != nil {
		t.Errorf("the requests are %+v, and the waits %+v", got.Requests, got.Waits)
	}
}

func TestSnapshotIsBoundedAndKeepsWhatBlocks(t *testing.T) {
	const many = 3 * inspect.MaxRows
	s := newScript(t, rendezvous.Auto)
	for tag := range many {
		s.world.Irecv(1, tag, bytesOf(0), Caller{})
		s.deliver(short(uint32(many+tag), 0, 0))
	}
	got := blockedIn(t, s, func(ctx context.Context) { _ = s.world.Ssend(ctx, 1, 9, bytesOf(0), Caller{}) })
	want := inspect.Omitted{Requests: many + 1 - inspect.MaxRows, Unexpected: many - inspect.MaxRows}
	if len(got.Requests) != inspect.MaxRows || len(got.Unexpected) != inspect.MaxRows || got.Omitted != want {
		t.Errorf("%d requests and %d messages, and %+v left out", len(got.Requests), len(got.Unexpected), got.Omitted)
	}
	if first := got.Requests[0]; first.Call != "ssend" || !first.Blocked {
		t.Errorf("the first request is %+v", first)
	}
}
