package mesh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/sys/keepalive"
	"github.com/tryst/tryst/internal/sys/shortage"
)

var errSilent = errors.New("silent")

func (m *Mesh) silent(address string) error {
	return fmt.Errorf("%s was %w for %v", address, errSilent, m.config.PeerTimeout)
}

// watchSilence closes conn if its peer's host falls silent. The function returned
// ends the watch, and reports whether that happened.
func (m *Mesh) watchSilence(conn net.Conn) (stop func() bool) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return func() bool { return false }
	}
	// These fail only on a closed connection, which its user finds out.
	raw, _ := tcp.SyscallConn()
	_ = raw.Control(func(fd uintptr) { _ = keepalive.Tune(int(fd), m.config.PeerTimeout) })

	ctx, cancel := context.WithCancel(m.ctx)
	var silent atomic.Bool
	m.work.Go(func() {
		var watch keepalive.Watch
		for ctx.Err() == nil {
			verdict := keepalive.Alive
			_ = raw.Control(func(fd uintptr) { verdict = watch.Look(int(fd), m.config.PeerTimeout) })
			if verdict == keepalive.Dead {
				silent.Store(true)
				_ = conn.Close()
				return
			}
			handshake.Pause(ctx, keepalive.Period(m.config.PeerTimeout))
		}
	})
	return func() bool {
		cancel()
		return silent.Load()
	}
}

// A listener whose backlog is full, as a stopped rank's may be, ignores diallers just
// as a dead host does. So each rank also holds a port on which it does not listen: a
// living kernel refuses a connection to that, whatever its processes do.

func holdClosedPort() (socket *os.File, port uint16, err error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, 0, os.NewSyscallError("socket", err)
	}
	var bound unix.Sockaddr
	if err = unix.Bind(fd, &unix.SockaddrInet4{}); err == nil {
		bound, err = unix.Getsockname(fd)
	}
	if err != nil {
		return nil, 0, errors.Join(os.NewSyscallError("bind", err), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "closed port"), uint16(bound.(*unix.SockaddrInet4).Port), nil
}

// knock reports whether a host answers at the closed port of c, or the shortage that kept
// this rank from asking.
func (m *Mesh) knock(ctx context.Context, c card, host netip.Addr) (answered bool, lack error) {
	if c.ClosedPort == 0 {
		return false, nil
	}
	conn, err := m.open(ctx, "tcp", netip.AddrPortFrom(host, c.ClosedPort).String())
	if shortage.Is(err) {
		return false, err
	}
	if err == nil {
		_ = conn.Close()
	}
	return err == nil || errors.Is(err, syscall.ECONNREFUSED), nil
}
