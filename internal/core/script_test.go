package core

import (
	"context"
	"io"
	"log/slog"
	"net"
	"testing"

	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/sys/machine"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// A script plays rank 1 of a job of two, record by record. It is the engine's
// network, transport and link.
type script struct {
	engine    *Job
	world     *Comm
	receiver  transport.Receiver
	sent      [][]byte
	exposed   int
	outcome   transport.Outcome
	unfenced  bool
	undrained bool
	onPoll    func() // runs once
}

func newScript(t *testing.T, forced rendezvous.Protocol) *script {
	t.Helper()
	m, err := machine.New()
	if err != nil {
		t.Fatal(err)
	}
	memory, err := arena.New()
	if err != nil {
		t.Fatal(err)
	}
	e := New(Config{Size: 2, Forced: forced, Logger: slog.New(slog.DiscardHandler), Machine: m, Memory: memory})
	s := &script{engine: e}
	if err := e.Connected(1, s, scriptLink{s}); err != nil {
		t.Fatal(err)
	}
	s.say(wire.Control{Kind: wire.Hello})
	if s.world, err = e.Start(t.Context(), s); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.do(func() { s.unfenced = false })
		s.die()
		if err := s.world.Close(context.WithoutCancel(t.Context())); err != nil || s.exposed != 0 {
			t.Errorf("Close: %v, with %d regions exposed", err, s.exposed)
		}
	})
	return s
}

// do runs f as a transport's callback would, and lets the engine act on it.
func (s *script) do(f func()) {
	s.engine.sched.Lock()
	defer s.engine.unlock()
	f()
	for s.engine.Progress() {
	}
}

func (s *script) deliver(record []byte) { s.do(func() { s.receiver.Deliver(record) }) }
func (s *script) say(c wire.Control)    { s.deliver(c.Put(new([wire.MaxControlSize]byte))) }
func (s *script) die()                  { s.do(func() { s.receiver.Down(io.EOF) }) }

// heard returns the kinds of the records sent since the last call, Hello and Join aside.
func (s *script) heard() (kinds []wire.Kind) {
	s.do(func() {})
	s.do(func() {
		for _, record := range s.sent {
			if kind := wire.Kind(record[0]); kind != wire.Hello && kind != wire.Join {
				kinds = append(kinds, kind)
			}
		}
		s.sent = nil
	})
	return kinds
}

func (*script) Connect(int)                                {}
func (*script) Close() error                               { return nil }
func (*script) Name() string                               { return "script" }
func (*script) Device() string                             { return "" }
func (*script) Network() string                            { return "" }
func (*script) Join(net.Conn, int) (transport.Link, error) { return nil, io.EOF }
func (*script) Count(map[string]uint64)                    {}
func (*script) Arm() bool                                  { return true }

func (s *script) Poll() bool {
	f := s.onPoll
	if s.onPoll = nil; f != nil {
		f()
	}
	return f != nil && s.onPoll == nil
}

type scriptLink struct{ *script }

func (l scriptLink) Start(r transport.Receiver) error {
	l.receiver = r
	return nil
}

func (l scriptLink) Traits() transport.Traits {
	return transport.Traits{Chunk: 16 << 10, EagerLimit: 16 << 10, MoveRate: 1, RelayRate: 1}
}

func (l scriptLink) Send(head, _ []byte) bool {
	l.sent = append(l.sent, append([]byte(nil), head...))
	return true
}

func (l scriptLink) Expose(buf []byte, _ bool) wire.Region {
	l.exposed++
	return wire.Region{Len: uint64(len(buf))}
}

func (l scriptLink) Unexpose(wire.Region)                   { l.exposed-- }
func (l scriptLink) Move(*transport.Move) transport.Outcome { return l.outcome }
func (l scriptLink) Fence() bool                            { return !l.unfenced }
func (l scriptLink) Drained() bool                          { return !l.undrained }
func (scriptLink) Buffered() bool                           { return false }
func (scriptLink) Flush()                                   {}
func (scriptLink) Close()                                   {}
