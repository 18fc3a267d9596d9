package tcp

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// Keepalive notices a silent host only while a connection is idle. With bytes
// outstanding the kernel would retry for a quarter of an hour, and TCP_USER_TIMEOUT
// would also kill a peer that is merely stopped. So a timer looks at each socket.

const looksPerTimeout = 8

func (t *tcp) watchForSilence() error {
	if t.timer >= 0 {
		return nil
	}
	timer, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return fmt.Errorf("timerfd_create: %w", err)
	}
	t.timer = timer
	period := unix.NsecToTimespec(int64(max(t.timeout/looksPerTimeout, 10*time.Millisecond)))
	if err := unix.TimerfdSettime(timer, 0, &unix.ItimerSpec{Interval: period, Value: period}, nil); err != nil {
		return fmt.Errorf("timerfd_settime: %w", err)
	}
	return t.host.Watch(timer, unix.EPOLLIN, t.lookForSilence)
}

func (t *tcp) lookForSilence() {
	var expirations [8]byte
	_, _ = unix.Read(t.timer, expirations[:])
	for _, l := range t.links {
		info, err := unix.GetsockoptTCPInfo(l.socket, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			continue
		}
		// An answer may be just about to come, so it takes two looks; and a living host
		// limits how often it answers probes of a full window, so one may be ignored.
		quiet := time.Duration(info.Last_ack_recv) * time.Millisecond
		wasSilent := l.silent
		l.silent = (info.Unacked > 0 || info.Probes > 1) && quiet >= t.timeout-2*t.timeout/looksPerTimeout
		if l.silent && wasSilent {
			for more := true; more; {
				more = l.read()
			}
			l.fail(fmt.Errorf("its host has been silent for %v", quiet))
		}
	}
}
