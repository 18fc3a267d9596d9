package rdma

// Three things detect a path that carries nothing: a trial before the link exists
// (trial.go), the queue pair's retries while it has work, and keepalive on the lifeline.
// Devices and kernels answer all three, so a stopped process is alive.

import (
	"cmp"
	"errors"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/transport"
)

// usableTimeout keeps a peer timeout within what devices and keepalive can count.
func usableTimeout(timeout time.Duration) time.Duration {
	return min(max(cmp.Or(timeout, settings.DefaultPeerTimeout), 100*time.Millisecond), 12*time.Hour)
}

// retrySchedule spends as much of timeout as it can. A device counts in powers of
// two, so that takes 4 to 7 tries; 8 would mean for ever to Soft-RoCE.
func retrySchedule(timeout time.Duration) (interval time.Duration, retries int) {
	for interval = 4096 * time.Nanosecond; 8*interval <= timeout; {
		interval *= 2
	}
	return interval, int(timeout/interval) - 1
}

// keepLifeline returns a duplicate of conn that fails once its other host has been
// silent for timeout, or for 2 s if that is longer.
func keepLifeline(conn net.Conn, timeout time.Duration) (int, error) {
	fd, err := transport.Keep(conn)
	if err != nil {
		return -1, err
	}
	step := max(int(timeout.Seconds())/10, 1)
	steps := int(timeout.Seconds()) / step
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, max(steps/4, 1)*step),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, step),
		// This replaces the count of probes, and is looked at with each. It cannot end
		// a stopped peer, as too few bytes ever pass to fill a window.
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, max(steps, 2)*step*1000-step*500))
	if err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}
