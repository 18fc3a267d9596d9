package transport

import (
	"errors"
	"fmt"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// Keep returns a duplicate of conn's descriptor that is non-blocking, closed on
// exec and unknown to Go's poller.
func Keep(conn net.Conn) (int, error) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return -1, fmt.Errorf("a %T has no descriptor", conn)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return -1, err
	}
	fd := -1
	var dupErr error
	err = raw.Control(func(original uintptr) {
		fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0)
	})
	return fd, errors.Join(err, dupErr)
}

// A Reserver is a Link whose Start needs what a process can be short of, such as a
// descriptor or a place in epoll.
type Reserver interface {
	// Reserve takes those things, so that Start cannot fail for want of them. If it succeeds,
	// Start follows before the lock is released. If it fails, the link is as it was, and
	// Reserve may be called again.
	Reserve() error
}
