// Package tcp is the transport that works everywhere: one connection per pair,
// carrying records, each after its length (write.go, read.go). The waiter polls the
// sockets itself. No memory is exposed, so the core relays long messages, in long
// records that go straight between the socket and the program's buffer.
//
// It is a part of the engine; programs import package engine instead.
package tcp

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/sys/keepalive"
	"github.com/tryst/tryst/internal/transport"
)

// directLinks is the most sockets for which reading each is cheaper than asking epoll.
const directLinks = 2

type tcp struct {
	host    transport.Host
	timeout time.Duration
	timer   int // see silence.go; -1 until there is a link
	links   []*link
	unsent  []*link // have bytes that the socket has not taken
	due     []*link // have had a burst, or read ahead, since the last Poll
	acking  []*link // owe a burst an ACK, the oldest first
	armed   bool    // Arm has been called since the last Wake.
	polls   uint64
	stores  [][]byte // have been given up by links that had no more to send
}

// Open returns the transport. A host that is silent for peerTimeout is dead.
func Open(host transport.Host, peerTimeout time.Duration) transport.Transport {
	return &tcp{host: host, timeout: peerTimeout, timer: -1}
}

func (t *tcp) Name() string    { return "tcp" }
func (t *tcp) Network() string { return "tcp" }

func (t *tcp) Device() string {
	if len(t.links) == 0 {
		return "sockets"
	}
	return "sockets at " + t.links[0].address
}

func (t *tcp) Count(counters map[string]uint64) { counters["tcp.connections"] += uint64(len(t.links)) }

func (t *tcp) Join(conn net.Conn, _ int) (transport.Link, error) {
	socket, err := transport.Keep(conn)
	if err != nil {
		return nil, err
	}
	if err := unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1); err != nil {
		return nil, errors.Join(fmt.Errorf("set TCP_NODELAY: %w", err), unix.Close(socket))
	}
	if err := keepalive.Tune(socket, t.timeout); err != nil {
		return nil, errors.Join(err, unix.Close(socket))
	}
	address, _, _ := net.SplitHostPort(conn.LocalAddr().String())
	return &link{t: t, socket: socket, address: address}, nil
}

func (t *tcp) Poll() (worked bool) {
	t.polls++
	t.acknowledge(false)
	for len(t.due) > 0 {
		l := t.due[len(t.due)-1]
		t.due, l.due = t.due[:len(t.due)-1], false
		l.endBurst()
		worked = l.ahead > 0 && l.read() || worked
	}
	if len(t.unsent) > 0 {
		for _, l := range t.unsent {
			if !l.full || len(t.links) <= directLinks { // Otherwise epoll says when there is room.
				worked = l.write() || worked
			}
		}
		t.unsent = slices.DeleteFunc(t.unsent, func(l *link) bool {
			l.listed = len(l.out) > 0
			return !l.listed
		})
	}
	if len(t.links) > directLinks {
		return t.host.Check() || worked
	}
	for _, l := range t.links {
		worked = l.read() || worked
	}
	return worked
}

// Arm has little to do: sockets are always watched, and so is the room in a full one.
func (t *tcp) Arm() bool {
	t.armed = true
	t.acknowledge(true)
	return len(t.due) == 0 && !slices.ContainsFunc(t.unsent, func(l *link) bool { return len(l.out) > 0 && !l.full })
}

func (t *tcp) Close() error {
	if t.timer < 0 {
		return nil
	}
	t.host.Unwatch(t.timer)
	return unix.Close(t.timer)
}
