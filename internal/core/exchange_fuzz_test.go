package core

import (
	"context"
	"errors"
	"io"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/core/check"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/planned"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// A mirror answers each short message with a copy, which is what a sound peer would
// send in most steps of a collective, but for the flaws that it is given.
type mirror struct {
	transport.Link
	script  *script
	flaws   []byte // of three bytes each: the message's number, a place or resize, and a value
	count   byte
	queue   [][]byte
	stumped bool
}

const resize = 255

func (m *mirror) Send(head, body []byte) bool {
	switch wire.Kind(head[0]) {
	case wire.Short:
		record := slices.Concat(head, body)
		m.queue = append(m.queue, slices.Concat(record[:wire.EnvelopeSize], m.distort(record[wire.EnvelopeSize:])))
	case wire.AskTime:
		m.queue = append(m.queue, append([]byte{byte(wire.Time)}, head[1:]...))
	case wire.RTS:
		m.stumped = true
	}
	return true
}

// poll dies where a mirror cannot go on: in a rendezvous, or if it is to speak first.
func (m *mirror) poll() {
	s := m.script
	if len(m.queue) == 0 && (m.stumped || s.world.collectives.posted.Len() > 0) {
		s.receiver.Down(io.EOF)
		return
	}
	for ; len(m.queue) > 0; m.queue = m.queue[1:] {
		s.receiver.Deliver(m.queue[0])
	}
	s.onPoll = m.poll
}

func (m *mirror) distort(payload []byte) []byte {
	const entrySize, inline = 16, 0x80
	if len(payload) >= entrySize && payload[entrySize-1] == inline {
		payload[0], payload[4] = 1, 0 // a bundle's source and destination
	}
	for flaw := range slices.Chunk(m.flaws, 3) {
		switch {
		case len(flaw) < 3 || flaw[0] != m.count:
		case flaw[1] == resize:
			payload = append(payload, make([]byte, flaw[2])...)[:flaw[2]]
		case len(payload) > 0:
			payload[int(flaw[1])%len(payload)] = flaw[2]
		}
	}
	m.count++
	return payload
}

// FuzzExchanges has a peer distort what it says in Split and Commit, with checking or
// without. The call must end, and leave nothing behind.
func FuzzExchanges(f *testing.F) {
	const ballotsRank, partsLength = 36, 8
	for _, commit := range []bool{false, true} {
		f.Add(commit, false, []byte{})
		f.Add(commit, true, []byte{})
		for message := range byte(4) {
			f.Add(commit, message%2 == 1, []byte{message, ballotsRank, 1})
			f.Add(commit, false, []byte{message, resize, 7})
			f.Add(commit, false, []byte{message, partsLength + 7, 0x40, message, resize, partsLength + 8})
			f.Add(commit, false, []byte{message, partsLength + 7, 0, message, resize, partsLength + 8})
		}
	}
	f.Fuzz(func(t *testing.T, commit, checks bool, flaws []byte) {
		s := newScript(t, rendezvous.Auto)
		s.do(func() {
			p := s.engine.peers[1]
			m := &mirror{Link: p.link, script: s, flaws: flaws}
			if p.link, s.onPoll = m, m.poll; checks {
				s.engine.checker = check.New(0, 2, port{s.engine}, s.engine.log)
			}
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if commit {
			commitWithMirror(ctx, t, s, len(flaws) == 0)
		} else if child, err := s.world.Split(ctx, 0, 0); err == nil {
			if len(flaws) == 0 || child.members[child.rank].world != 0 {
				t.Errorf("rank %d of %v", child.rank, child.members)
			}
		} else if !errors.Is(err, errs.ErrMismatch) && !isPeerError(err) {
			t.Error(err)
		}
		if ctx.Err() != nil {
			t.Error("the call hung")
		}
	})
}

func commitWithMirror(ctx context.Context, t *testing.T, s *script, sound bool) {
	channels := []*planned.Channel{
		s.world.NewChannel(planned.Plan{Src: 1, Len: 8, Buffers: 2}, reflect.Uint8, 0),
		s.world.NewChannel(planned.Plan{Dst: 1, Len: long, Buffers: 2}, reflect.Uint8, 0),
	}
	if err := s.world.Commit(ctx); sound && err != nil {
		t.Error(err)
	}
	s.die()
	for _, ch := range channels {
		_ = ch.Close(ctx) // it must not wait
	}
	s.do(func() {
		if kept := s.engine.planned.Bytes(); kept != 0 {
			t.Errorf("%d bytes outlive the peer", kept)
		}
	})
}
