package planned

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/core/clocksync"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/sys/machine"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

const long = 32 << 10

// A script is the engine around the channels of rank 0 in a job of two, and plays rank 1 record by
// record. Its clock can be put forward.
type script struct {
	sched.Machine
	skipped   atomic.Int64
	scheduler sched.Scheduler
	rank      *Rank
	set       *Set
	link      *Link

	transport transport.Link
	sent      [][]byte
	exposed   int
	outcome   transport.Outcome
	down      bool
}

func newScript(t *testing.T) *script {
	t.Helper()
	m, err := machine.New()
	if err != nil {
		t.Fatal(err)
	}
	memory, err := arena.New()
	if err != nil {
		t.Fatal(err)
	}
	s := &script{Machine: m}
	s.transport, s.rank = scriptLink{script: s}, NewRank(s, &s.scheduler, memory, clocksync.New(0, 0, false, s), new(int))
	s.set, s.link = s.rank.NewSet(scriptComm{script: s}), s.rank.NewLink(1, s)
	s.link.traits = s.transport.Traits()
	s.scheduler.Start(s, s, false)
	t.Cleanup(func() {
		s.die()
		s.do(s.scheduler.Stop)
		if err := errors.Join(m.Close(), memory.Close()); err != nil || s.exposed != 0 {
			t.Errorf("Close: %v, with %d regions exposed", err, s.exposed)
		}
	})
	return s
}

// do runs f as a transport's callback would, and lets the channels act on it.
func (s *script) do(f func()) {
	s.scheduler.Lock()
	defer s.Unlock()
	f()
	for s.Progress() {
	}
}

func (s *script) die() { s.do(s.depart) }

func (s *script) depart() {
	s.down = true
	s.link.Depart(&errs.Departure{Cause: io.ErrUnexpectedEOF})
}

// deliver hands over a record as a link without shared memory does.
func (s *script) deliver(record []byte) {
	s.do(func() {
		if s.down {
			return
		}
		if len(record) <= transport.MinRecord {
			if s.link.Deliver(record) != nil {
				s.depart()
			}
		} else if place := s.link.Land(record[:wire.MaxHead], len(record)); place == nil {
			s.depart()
		} else {
			copy(place, record[len(record)-len(place):])
			s.link.Landed()
		}
	})
}

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (s *script) Now() time.Duration             { return s.Machine.Now() + time.Duration(s.skipped.Load()) }
func (s *script) Progress() bool                 { return !s.down && !s.link.Idle() && s.link.Advance() }
func (s *script) Unlock()                        { s.scheduler.Unlock() }
func (s *script) Up() bool                       { return !s.down }
func (s *script) Link() transport.Link           { return s.transport }
func (s *script) Send(head, body []byte)         { s.TrySend(head, body) }
func (s *script) TrySend(head, body []byte) bool { return !s.down && s.transport.Send(head, body) }
func (*script) Poll() bool                       { return false }
func (*script) Arm() bool                        { return true }
func (*script) Load() sched.Load                 { return sched.Load{} }
func (*script) Timeout() time.Duration           { return 0 }
func (*script) Post(int, *wire.Control)          {}
func (*script) Flush()                           {}
func (*script) Tick()                            {}
func (*script) MarkBusy()                        {}
func (*script) MarkDirty()                       {}
func (*script) DeliverNext() bool                { return false }

func (s *script) Put(first, second uint64, body []byte) bool {
	return s.TrySend(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, first), second), body)
}

// A scriptComm has no collectives: the tests do the steps of Commit themselves.
type scriptComm struct {
	Comm
	script *script
}

func (scriptComm) Rank() int        { return 0 }
func (scriptComm) Size() int        { return 2 }
func (c scriptComm) Link(int) *Link { return c.script.link }

type scriptLink struct {
	transport.Link
	script *script
}

func (scriptLink) Traits() transport.Traits {
	return transport.Traits{Chunk: 16 << 10, EagerLimit: 16 << 10, MoveRate: 1, RelayRate: 1}
}

func (l scriptLink) Send(head, _ []byte) bool {
	l.script.sent = append(l.script.sent, slices.Clone(head))
	return true
}

func (l scriptLink) Expose(buf []byte, _ bool) wire.Region {
	l.script.exposed++
	return wire.Region{Len: uint64(len(buf))}
}

func (l scriptLink) Unexpose(wire.Region)                   { l.script.exposed-- }
func (l scriptLink) Move(*transport.Move) transport.Outcome { return l.script.outcome }
func (scriptLink) Flush()                                   {}
