package handshake

// Dialling and accepting in a process that may be short of descriptors, ports or memory.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/sys/shortage"
)

// Dial is dialer.DialContext, with errors in which package shortage finds every shortage.
func Dial(ctx context.Context, dialer *net.Dialer, network, address string) (net.Conn, error) {
	conn, err := dialer.DialContext(ctx, network, address)
	failure, ok := errors.AsType[*net.OpError](err)
	switch {
	case !ok:
	case errors.Is(err, syscall.EADDRNOTAVAIL) && hasSource(failure.Addr):
		return nil, fmt.Errorf("%w: %w", shortage.ErrPorts, err)
	case errors.As(err, new(*net.DNSError)): // which keeps only the text of its cause
		if lack := shortage.Probe(); shortage.Is(lack) {
			return nil, fmt.Errorf("%w: %w", err, lack)
		}
	}
	return conn, err
}

// hasSource reports whether this host has an address from which to reach target. Connecting a
// UDP socket chooses one as TCP does, but sends nothing and takes none of TCP's ports.
func hasSource(target net.Addr) bool {
	conn, err := net.Dial("udp", target.String())
	if err == nil {
		_ = conn.Close()
	}
	return !errors.Is(err, syscall.EADDRNOTAVAIL)
}

// ReportShortages returns a listener that calls short whenever a shortage keeps a dialler
// waiting. The dialler stays in the backlog, where this rank looks like a stopped one. The
// argument is from Listen, and one goroutine at a time may call Accept.
func ReportShortages(listener net.Listener, short func(error)) net.Listener {
	return &reportingListener{Listener: listener, short: short}
}

type reportingListener struct {
	net.Listener
	short   func(error)
	lacking bool // the last Accept met a shortage
}

func (l *reportingListener) Accept() (conn net.Conn, err error) {
	// Go hangs up on a connection that it accepts and then cannot poll, and a dialler that
	// is hung up on again and again gives up.
	if l.lacking {
		err = shortage.Probe()
	}
	if !shortage.Is(err) {
		conn, err = l.Listener.Accept()
	}
	l.lacking = shortage.Is(err)
	if l.lacking && l.hasDialler() {
		l.short(fmt.Errorf("accepting a connection: %w", err))
	}
	return conn, err
}

// hasDialler is needed because accept fails for want of a descriptor even if nobody has dialled.
func (l *reportingListener) hasDialler() (waiting bool) {
	raw, err := l.Listener.(syscall.Conn).SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) { // fails only if the listener is closed
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		waiting = n > 0
	})
	return waiting
}
