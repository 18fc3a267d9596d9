package mesh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/handshake"
)

const (
	// maxTimeouts of handshake.Dialer add up to the peer timeout.
	maxTimeouts = 3
	// maxDrops bounds the connections that may be closed on us for no known reason.
	maxDrops = 3
)

// reach returns an authenticated connection to the owner of c.
func (m *Mesh) reach(ctx context.Context, c card, network string) (net.Conn, error) {
	if network == "unix" {
		conn, err := m.dial(ctx, c, network, c.socketName(), true)
		if errors.Is(err, syscall.ECONNREFUSED) {
			err = fmt.Errorf("it is on another host, or has exited: %w", syscall.ECONNREFUSED)
		}
		return conn, err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		conn net.Conn
		err  error
	}
	results := make(chan result)
	targets := c.targets(m.card.Hosts)
	for _, target := range targets {
		go func() {
			conn, err := m.dial(ctx, c, network, target.String(), target.Addr().IsLoopback())
			results <- result{conn, err}
		}()
	}
	var first net.Conn
	var failures reasons
	for range targets {
		switch r := <-results; {
		case r.err != nil:
			failures = append(failures, r.err)
		case first == nil:
			first = r.conn
			cancel()
		default:
			_ = r.conn.Close()
		}
	}
	if first == nil {
		return nil, failures
	}
	return first, nil
}

// dial authenticates at one address, for as long as the peer may merely be stopped.
func (m *Mesh) dial(ctx context.Context, c card, network, address string, thisHost bool) (net.Conn, error) {
	timeouts, drops := 0, 0
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		began := time.Now()
		conn, err := handshake.Dialer(m.config.PeerTimeout).DialContext(ctx, network, address)
		connected := err == nil
		if connected {
			if err = m.prove(ctx, c, conn); err == nil {
				return conn, nil
			}
			err = fmt.Errorf("%s: %w", address, err)
		}

		var netErr net.Error
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case handshake.Dropped(err):
			// The acceptor lost patience while one of us was stopped, or it is
			// exiting, and then the next dial is refused.
			if time.Since(began) < handshake.Patience {
				drops++
			}
			if drops == maxDrops {
				return nil, err
			}
		case !errors.As(err, &netErr) || !netErr.Timeout():
			return nil, err
		case thisHost:
			// This host is not silent, so the backlog is full. (EAGAIN, by which a
			// Unix socket says so, counts as a timeout.)
		default:
			if timeouts++; connected || timeouts == maxTimeouts {
				return nil, fmt.Errorf("%s was silent for %v: %w", address, m.config.PeerTimeout, syscall.ETIMEDOUT)
			}
		}
		handshake.Pause(ctx, pause)
	}
}

// prove closes conn if it fails.
func (m *Mesh) prove(ctx context.Context, c card, conn net.Conn) error {
	silent := m.watchSilence(conn)
	stop := handshake.CloseWith(ctx, conn)
	err := m.key(c).Prove(conn)
	if !stop() {
		err = ctx.Err()
	}
	if silent() {
		err = syscall.ETIMEDOUT
	}
	if errors.Is(err, handshake.ErrSecret) {
		err = errors.New("another job or rank answers there")
	}
	if err != nil {
		_ = conn.Close()
	}
	return err
}

// watchSilence closes conn if bytes sent on it go unacknowledged for the peer
// timeout, a case that keepalive leaves out. The function returned ends the
// watch, and reports whether that happened.
func (m *Mesh) watchSilence(conn net.Conn) (stop func() bool) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return func() bool { return false }
	}
	ctx, cancel := context.WithCancel(m.ctx)
	var silent atomic.Bool
	m.work.Go(func() {
		for ctx.Err() == nil {
			if unacknowledgedFor(tcp) >= m.config.PeerTimeout {
				silent.Store(true)
				_ = conn.Close()
				return
			}
			handshake.Pause(ctx, max(m.config.PeerTimeout/10, 100*time.Millisecond))
		}
	})
	return func() bool {
		cancel()
		return silent.Load()
	}
}

func unacknowledgedFor(conn *net.TCPConn) (d time.Duration) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) { // fails only if conn is closed
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.Retransmits > 0 {
			d = time.Duration(info.Last_ack_recv) * time.Millisecond
		}
	})
	return d
}

// reasons is errors.Join on one line.
type reasons []error

func (r reasons) Error() string {
	texts := make([]string, len(r))
	for i, err := range r {
		texts[i] = err.Error()
	}
	return strings.Join(texts, "; ")
}

func (r reasons) Unwrap() []error { return r }
