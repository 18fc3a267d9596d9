package handshake

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Listen opens a listener whose TCP connections fail once the other host has
// been silent for about peerTimeout.
func Listen(ctx context.Context, network, address string, peerTimeout time.Duration) (net.Listener, error) {
	config := net.ListenConfig{KeepAliveConfig: keepAlive(peerTimeout)}
	config.SetMultipathTCP(false) // on by default, and lacks some of TCP's socket options
	return config.Listen(ctx, network, address)
}

// Dialer is the counterpart of Listen. It gives up after a third of peerTimeout:
// callers count attempts, since a clock also runs while this process is stopped.
func Dialer(peerTimeout time.Duration) *net.Dialer {
	return &net.Dialer{Timeout: max(peerTimeout/3, 100*time.Millisecond), KeepAliveConfig: keepAlive(peerTimeout)}
}

// keepAlive spreads probes over the second half of timeout. The kernel answers
// them for a stopped process, and counts in whole seconds.
func keepAlive(timeout time.Duration) net.KeepAliveConfig {
	const kernelLimit = 32767 * time.Second
	idle := min(max((timeout/2).Truncate(time.Second), time.Second), kernelLimit)
	interval := min(max((timeout/10).Truncate(time.Second), time.Second), kernelLimit)
	count := min(max((timeout-idle+interval-1)/interval, 1), 127)
	return net.KeepAliveConfig{Enable: true, Idle: idle, Interval: interval, Count: int(count)}
}

// CloseWith closes socket when ctx ends, unless stop is called first. If it is too late, stop
// waits for that Close and returns false: a second Close would return with the socket still open.
func CloseWith(ctx context.Context, socket io.Closer) (stop func() bool) {
	closed := make(chan struct{})
	prevent := context.AfterFunc(ctx, func() {
		defer close(closed)
		_ = socket.Close()
	})
	return sync.OnceValue(func() bool {
		prevented := prevent()
		if !prevented {
			<-closed
		}
		return prevented
	})
}

// Pause sleeps for d, or until ctx ends.
func Pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// ErrOtherUser is the error of OwnProcess.
var ErrOtherUser = errors.New("the other end belongs to another user")

// OwnProcess returns the process behind a Unix socket, if it is this user's. Its number
// is 0 if it is outside this PID namespace.
func OwnProcess(conn net.Conn) (pid int, err error) {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err = errors.Join(controlErr, err); err != nil {
		return 0, err
	}
	if int(peer.Uid) != os.Geteuid() {
		return 0, ErrOtherUser
	}
	return int(peer.Pid), nil
}
