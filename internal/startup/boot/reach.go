package boot

// This file is how rank 0 opens the root, and how the other ranks reach it.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/sys/shortage"
)

const (
	maxRedialPause = 250 * time.Millisecond
	// A waiting rank may get the root's port from the kernel, and gives it back at once.
	// Rank 0 outlasts that by trying this often.
	listenAttempts = 10
	listenPause    = 50 * time.Millisecond
)

// listen opens the first of the root's ports that is free.
func (j *rootJob) listen(ctx context.Context, host string) (listener net.Listener, err error) {
	for range listenAttempts {
		for port := j.ports.First; port <= j.ports.Last; port++ {
			listener, err = handshake.Listen(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port)), j.peerTimeout)
			if !errors.Is(err, syscall.EADDRINUSE) {
				return listener, err
			}
		}
		handshake.Pause(ctx, listenPause)
	}
	return nil, err
}

// reachRoot tries all of the root's ports at once, since another program on one may never answer.
func (j *rootJob) reachRoot(ctx context.Context) (conn net.Conn, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		conn net.Conn
		err  error
	}
	results := make(chan result)
	for port := j.ports.First; port <= j.ports.Last; port++ {
		go func() {
			conn, err := j.reachPort(ctx, port)
			results <- result{conn, err}
		}()
	}
	first := <-results
	cancel()
	for range j.ports.Last - j.ports.First {
		if late := <-results; late.err == nil {
			_ = late.conn.Close()
		}
	}
	return first.conn, first.err
}

// reachPort tries until ctx ends, since rank 0 may be the last to start, and
// until it has, its name need not even resolve. Only a lasting shortage here ends it sooner.
func (j *rootJob) reachPort(ctx context.Context, port int) (net.Conn, error) {
	began, warned := time.Now(), port != j.ports.First
	searching := j.ports.First != j.ports.Last
	last := errors.New("no answer")
	var spell shortage.Spell
	for pause := time.Millisecond; ; pause = min(2*pause, maxRedialPause) {
		conn, err := j.dialRoot(ctx, port)
		overdue := time.Since(began) > j.peerTimeout
		switch {
		case err == nil:
			return conn, nil
		case ctx.Err() != nil:
			return nil, fmt.Errorf("%w (%s)", ctx.Err(), last.Error())
		case searching && (errors.Is(err, handshake.ErrStranger) || errors.Is(err, handshake.ErrSecret) && !overdue):
			handshake.Pause(ctx, time.Second) // The port is another program's, or another job's while that starts.
		case errors.Is(err, handshake.ErrSecret):
			return nil, fmt.Errorf("%w; give every rank the same %s, and each job its own port", err, settings.Secret)
		case errors.Is(err, handshake.ErrStranger):
			return nil, fmt.Errorf("%w; check %s", err, settings.Root)
		case errors.Is(err, handshake.ErrVersion):
			return nil, err
		case !shortage.Is(err):
			spell.Succeed()
		case spell.Fail(time.Now()):
			return nil, shortage.Explain(j.rank, err)
		}
		last = err
		if !warned && overdue {
			warned = true
			slog.Warn("still waiting for rank 0", "library", "tryst", "rank", j.rank, "root", j.where, "error", err,
				"remedy", "if rank 0 has started, let its port through the firewall")
		}
		handshake.Pause(ctx, pause)
	}
}

func (j *rootJob) dialRoot(ctx context.Context, port int) (net.Conn, error) {
	dialer := handshake.Dialer(j.peerTimeout)
	dialer.Timeout = max(dialer.Timeout, 10*time.Second) // it covers looking up the name too
	dialer.Control = yieldPort
	conn, err := handshake.Dial(ctx, dialer, "tcp", net.JoinHostPort(j.host, strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	// A socket that is given the very port that it dials connects to itself.
	if conn.LocalAddr().String() == conn.RemoteAddr().String() {
		_ = conn.Close()
		return nil, syscall.ECONNREFUSED
	}
	defer handshake.CloseWith(ctx, conn)()
	if err := j.key().Prove(conn); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// yieldPort lets rank 0 listen on a port that the kernel has given to this socket.
func yieldPort(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) })
}
