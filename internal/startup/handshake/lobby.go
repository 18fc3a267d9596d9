package handshake

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Patience is how long an acceptor waits for a dialler's proof while nobody
	// else needs its place. A dialler that took too long gets ErrBusy.
	Patience = 5 * time.Second

	// In a full lobby a dialler has this long for its greeting, which follows the
	// connection at once, and for its proof, which takes a round trip.
	greetingGrace = 20 * time.Millisecond
	proofGrace    = time.Second

	// maxUnproven bounds the accepted connections that have yet to give a proof,
	// as does a share of the process's descriptors. The rest wait in the kernel.
	maxUnproven     = 128
	descriptorShare = 16
)

// A lobby holds connections until they prove the secret. Strangers can fill it,
// so when a newcomer finds it full, those that have had their chance must leave.
type lobby struct {
	seats chan struct{}

	mu     sync.Mutex
	guests map[net.Conn]time.Time // until when each may stay
}

func newLobby() *lobby {
	var descriptors unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &descriptors) // fails only for a bad argument
	seats := min(max(descriptors.Cur/descriptorShare, 1), maxUnproven)
	return &lobby{seats: make(chan struct{}, seats), guests: map[net.Conn]time.Time{}}
}

// takeSeat waits for room. The end of Serve closes every guest, which makes some.
func (l *lobby) takeSeat() {
	for {
		select {
		case l.seats <- struct{}{}:
			return
		case <-time.After(greetingGrace):
			l.evictOverdue()
		}
	}
}

func (l *lobby) evictOverdue() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for conn, until := range l.guests {
		if time.Now().After(until) {
			_ = conn.SetReadDeadline(until)
		}
	}
}

func (l *lobby) allow(conn net.Conn, grace time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.guests[conn] = time.Now().Add(grace)
}

// admit reports whether conn proves k, and frees its seat. It closes conn if not.
func (l *lobby) admit(conn net.Conn, k Key) bool {
	_ = conn.SetReadDeadline(time.Now().Add(Patience)) // what we write always fits
	l.allow(conn, greetingGrace)
	err := k.check(guest{conn, l})

	l.mu.Lock()
	delete(l.guests, conn)
	l.mu.Unlock()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_, _ = conn.Write([]byte(busy))
	}
	if err == nil {
		err = conn.SetReadDeadline(time.Time{})
	}
	if err != nil {
		_ = conn.Close()
	}
	<-l.seats
	return err == nil
}

// A guest earns more time once its greeting has deserved an answer.
type guest struct {
	net.Conn
	lobby *lobby
}

func (g guest) Write(b []byte) (int, error) {
	g.lobby.allow(g.Conn, proofGrace)
	return g.Conn.Write(b)
}

// Serve calls handle, in a goroutine of its own, with each connection that
// proves k, and closes the connection afterwards. When ctx ends it closes the
// listener and all connections, and returns once the handlers have.
func (k Key) Serve(ctx context.Context, listener net.Listener, handle func(net.Conn)) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer listener.Close()
	defer CloseWith(ctx, listener)()

	lobby := newLobby()
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			// This is a shortage, most likely, and the dialler stays in the backlog.
			lobby.evictOverdue()
			Pause(ctx, 50*time.Millisecond)
			continue
		}
		lobby.takeSeat()
		handlers.Go(func() {
			defer CloseWith(ctx, conn)()
			if lobby.admit(conn, k) {
				defer conn.Close()
				handle(conn)
			}
		})
	}
}
