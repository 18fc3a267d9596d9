package conformance

import (
	"context"
	"encoding/binary"
	"math"
	"net"
	"sync"
	"testing"
	"time"
)

// The side channel lets ranks order their steps without calling the engine, and
// without guessing at delays. Each rank has a connection to a hub, which passes
// notes on, in order.

type note struct{ From, To, Value int64 }

// Values with a meaning of their own.
const (
	noteGone = math.MinInt64 + iota
	noteFailed
	noteMeet
)

func readNote(conn net.Conn) (n note, ok bool) {
	ok = binary.Read(conn, binary.BigEndian, &n) == nil
	return n, ok
}

// writeNote ignores errors: some cases kill the reader.
func writeNote(conn net.Conn, n note) { _ = binary.Write(conn, binary.BigEndian, n) }

type hub struct {
	listener net.Listener
	done     chan struct{}
}

func startHub(t *testing.T, address string, size int) *hub {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	h := &hub{listener, make(chan struct{})}
	go h.serve(size)
	return h
}

func (h *hub) address() string { return h.listener.Addr().String() }

// close waits for the ranks to hang up, since some may be on another host.
func (h *hub) close() {
	_ = h.listener.Close()
	select {
	case <-h.done:
	case <-time.After(patience()):
	}
}

func (h *hub) serve(size int) {
	defer close(h.done)
	conns := make([]net.Conn, size)
	for range size {
		conn, err := h.listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		hello, ok := readNote(conn)
		if !ok || hello.From < 0 || hello.From >= int64(size) || conns[hello.From] != nil {
			return
		}
		conns[hello.From] = conn
	}
	var routers sync.WaitGroup
	for from, conn := range conns {
		routers.Go(func() {
			for n, ok := readNote(conn); ok; n, ok = readNote(conn) {
				writeNote(conns[n.To], n)
			}
			for _, other := range conns {
				writeNote(other, note{From: int64(from), Value: noteGone})
			}
		})
	}
	routers.Wait()
}

// A sideChannel is one rank's end. Its ranks are the world's.
type sideChannel struct {
	ctx   context.Context // ends when another rank fails
	me    int
	conn  net.Conn
	inbox []chan int // by sender; closed once that is gone
}

func dialHub(t *testing.T, address string, me, size int) *sideChannel {
	// The hub listens before rank 0 starts, and no rank's Init returns before that.
	conn, err := net.DialTimeout("tcp", address, patience())
	if err != nil {
		t.Fatal(err)
	}
	writeNote(conn, note{From: int64(me)})
	ctx, cancel := context.WithCancel(t.Context())
	s := &sideChannel{ctx: ctx, me: me, conn: conn}
	for range size {
		s.inbox = append(s.inbox, make(chan int, 256))
	}
	go func() {
		defer cancel()
		for n, ok := readNote(conn); ok && n.Value != noteFailed; n, ok = readNote(conn) {
			if n.Value == noteGone {
				close(s.inbox[n.From])
			} else {
				s.inbox[n.From] <- int(n.Value)
			}
		}
	}()
	return s
}

func (s *sideChannel) send(to, value int) {
	writeNote(s.conn, note{int64(s.me), int64(to), int64(value)})
}

func (s *sideChannel) close(failed bool) {
	if failed {
		for to := range s.inbox {
			s.send(to, noteFailed)
		}
	}
	_ = s.conn.Close()
}

func (t *rank) nextNote(peer int) int {
	t.Helper()
	select {
	case value, ok := <-t.side.inbox[t.members[peer]]:
		if !ok {
			return noteGone
		}
		return value
	case <-t.ctx.Done():
		t.Fatalf("gave up waiting for rank %d", peer)
		return 0
	}
}

// tell passes value to peer, which must call hear.
func (t *rank) tell(peer, value int) { t.side.send(t.members[peer], value) }

func (t *rank) hear(peer int) int {
	t.Helper()
	value := t.nextNote(peer)
	if value == noteGone || value == noteMeet {
		t.Fatalf("rank %d has gone on without a word", peer)
	}
	return value
}

// signal lets peer return from hear.
func (t *rank) signal(peer int) { t.tell(peer, 0) }

// awaitDeath returns once rank 0's process is ending.
func (t *rank) awaitDeath() {
	t.Helper()
	if t.nextNote(0) != noteGone {
		t.Fatal("rank 0 is still alive")
	}
}

// meet is a barrier among the case's living ranks.
func (t *rank) meet() {
	t.Helper()
	for peer, member := range t.members {
		if member != t.side.me {
			t.tell(peer, noteMeet)
		}
	}
	for peer, member := range t.members {
		if member == t.side.me {
			continue
		}
		if value := t.nextNote(peer); value != noteMeet && value != noteGone {
			t.Fatalf("rank %d is out of step", peer)
		}
	}
}
