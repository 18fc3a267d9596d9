package core

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/tryst/tryst/internal/wire"
)

// A scriptShortcut holds records that only Next gives, until the test delivers the rest.
type scriptShortcut struct {
	scriptLink
	records [][]byte
}

func (l *scriptShortcut) Put(first, second uint64, body []byte) bool {
	return l.Send(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, first), second), body)
}

func (l *scriptShortcut) Next() (record []byte, ask bool) {
	if len(l.records) > 0 {
		record, l.records = l.records[0], l.records[1:]
	}
	return record, false
}

// offer gives the link a shortcut with records, and calls f on an engine that is calm.
func (s *script) offer(f func(), records ...[]byte) {
	l := &scriptShortcut{scriptLink{s}, records}
	s.do(func() {
		s.engine.peers[1].shortcut = l
		s.engine.interrupt() // as a waiter would, since the shortcut is not for a rank that has slept
		f()
		for _, record := range l.records {
			s.receiver.Deliver(record)
		}
		l.records = nil
	})
}

func TestShortcutTakesOnlyWhatMatchingWouldGive(t *testing.T) {
	const long = 12 << 10
	more := make([]byte, wire.PieceSize+long)
	wire.Piece{Kind: wire.More}.Put((*[wire.PieceSize]byte)(more))
	for name, c := range map[string]struct {
		before  func(s *script)
		records [][]byte
		taken   bool
		count   int // that the receive gets in the end
		err     error
	}{
		"its message": {records: [][]byte{short(0, 0, 4)}, taken: true, count: 2},
		"another tag": {records: [][]byte{short(1, 0, 2), short(0, 0, 4)}, count: 2},
		"too long":    {records: [][]byte{short(0, 0, 10)}, count: 5, err: ErrTruncated},
		"odd length":  {records: [][]byte{short(0, 0, 3)}, count: 1, err: ErrMismatch},
		"an Ssend's":  {records: [][]byte{short(0, wire.Sync, 4)}, count: 2},
		"behind a receive": {
			before:  func(s *script) { s.world.Irecv(1, 0, bytesOf(8)) },
			records: [][]byte{short(0, 0, 2), short(0, 0, 4)}, count: 2,
		},
		"behind a wildcard": {
			before:  func(s *script) { s.world.Irecv(AnySource, AnyTag, bytesOf(8)) },
			records: [][]byte{short(0, 0, 2), short(0, 0, 4)}, count: 2,
		},
		"behind a message": {
			before:  func(s *script) { s.deliver(short(0, 0, 2)) },
			records: [][]byte{short(0, 0, 4)}, count: 1,
		},
		"behind a message in pieces": {
			before:  func(s *script) { s.say(wire.Control{Kind: wire.Long, Length: long}) },
			records: [][]byte{more, short(0, 0, 4)}, count: long / 2, err: ErrTruncated,
		},
	} {
		for _, form := range []string{"Recv", "Wait"} {
			t.Run(name+"/"+form, func(t *testing.T) {
				s, buf := newScript(t, wire.Auto), Buffer{Bytes: make([]byte, 8), Shift: 1}
				if s.world.Irecv(1, 9, buf); c.before != nil {
					c.before(s)
				}
				var r Request
				var length int
				var taken bool
				if form == "Wait" {
					r = s.world.Irecv(1, 0, buf)
					s.offer(func() { taken = r.pending() && s.engine.calm() && r.op.finishAtOnce(0) }, c.records...)
				} else if s.offer(func() { length, taken = s.world.messages.recvAtOnce(1, 0, buf) }, c.records...); !taken {
					r = s.world.Irecv(1, 0, buf)
				}
				status, ended, err := r.Test()
				if status.Count += length / 2; taken != c.taken || !ended || status.Count != c.count || !errors.Is(err, c.err) {
					t.Errorf("taken: %v, ended: %v, with %d elements and the error %v", taken, ended, status.Count, err)
				}
			})
		}
	}
}
