package tcp

// A timer has each socket looked at, for a host that has fallen silent.

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/sys/keepalive"
)

// Reserve implements transport.Reserver.
func (l *link) Reserve() error {
	if err := l.t.watchForSilence(); err != nil {
		return err
	}
	return l.t.host.Watch(l.socket, unix.EPOLLIN, func() {}) // Start replaces the callback
}

// watchForSilence starts the timer, unless it runs. A failure leaves none, so the next link tries again.
func (t *tcp) watchForSilence() error {
	if t.timer >= 0 {
		return nil
	}
	timer, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return fmt.Errorf("timerfd_create: %w", err)
	}
	period := unix.NsecToTimespec(int64(keepalive.Period(t.timeout)))
	if err := unix.TimerfdSettime(timer, 0, &unix.ItimerSpec{Interval: period, Value: period}, nil); err != nil {
		return errors.Join(fmt.Errorf("timerfd_settime: %w", err), unix.Close(timer))
	}
	if err := t.host.Watch(timer, unix.EPOLLIN, t.lookForSilence); err != nil {
		return errors.Join(err, unix.Close(timer))
	}
	t.timer = timer
	return nil
}

func (t *tcp) lookForSilence() {
	var expirations [8]byte
	_, _ = unix.Read(t.timer, expirations[:])
	for _, l := range t.links {
		switch l.watch.Look(l.socket, t.timeout) {
		case keepalive.Quiet:
			if len(l.out) == 0 {
				l.queueWord(filler)
				l.write()
			}
		case keepalive.Dead:
			for more := true; more; {
				more = l.read()
			}
			// The peer may still hear us. A FIN would wait behind unsent bytes, and a reset does not.
			_ = unix.SetsockoptLinger(l.socket, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
			l.fail(fmt.Errorf("its host has been silent for %v", t.timeout))
		case keepalive.Alive:
		}
	}
}
