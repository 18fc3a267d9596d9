// Package keepalive tells a TCP peer whose host has fallen silent from one that is
// merely stopped.
//
// The kernel's own timeouts cannot: keepalive runs only on an idle connection,
// retransmission goes on for a quarter of an hour, and TCP_USER_TIMEOUT also ends a
// connection to a stopped process. So both ends send keepalive probes often, and
// whoever runs counts the segments that arrive. A living kernel always sends some: it
// answers our probes and bytes, and while its window is full, it sends probes of its own.
//
// It is a part of the engine; programs import package engine instead.
package keepalive

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Periods in a row with no sign of life are a death. They are counted, not timed,
	// since a clock also runs while this process is suspended. They fall short of the
	// timeout, as the silence may begin just after a look.
	Periods           = 14
	periodsPerTimeout = 16
	shortestPeriod    = 50 * time.Millisecond

	// Keepalive counts in whole seconds, so it takes this long to miss two probes.
	twoProbes = 2600 * time.Millisecond
)

// Period is the time between looks.
func Period(timeout time.Duration) time.Duration {
	return max(timeout/periodsPerTimeout, shortestPeriod)
}

// Tune makes a socket's kernel show signs of life, and soon again after an outage. If
// the connection is idle, the kernel ends it after about timeout even with no Watch.
func Tune(socket int, timeout time.Duration) error {
	const (
		probesPerTimeout = 15
		longestInterval  = 32767 * time.Second // the kernel's limits
		longestBackOff   = 2 * time.Minute
	)
	interval := min(max((timeout/probesPerTimeout).Truncate(time.Second), time.Second), longestInterval)
	probes := min(max((timeout-1)/interval, 2), 127)
	// Before Linux 6.15 this fails, and retransmissions back off further.
	backOff := min(max(2*Period(timeout), time.Second), longestBackOff)
	_ = unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_RTO_MAX_MS, int(backOff.Milliseconds()))
	return os.NewSyscallError("setting TCP keepalive", errors.Join(
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
		unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, int(interval.Seconds())),
		unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, int(interval.Seconds())),
		unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, int(probes)),
	))
}

// A Verdict is what a look finds.
type Verdict int

const (
	// Alive means that there is nothing to do.
	Alive Verdict = iota
	// Quiet comes once in a lull that keepalive is too slow to end. Sending any bytes
	// gets an answer sooner, and so lets a timeout of under three seconds hold.
	Quiet
	// Dead means that the host has been silent for the timeout.
	Dead
)

// A Watch follows one socket that both ends have tuned. The zero Watch is ready.
type Watch struct {
	segments   uint32
	quiet      int // looks since one arrived
	unanswered int // those of them at which the peer owed an acknowledgement
}

// Look is called once in each Period(timeout) for which this process runs.
func (w *Watch) Look(socket int, timeout time.Duration) Verdict {
	info, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return Alive // reading will find whatever is wrong
	}
	return w.judge(info, Period(timeout))
}

func (w *Watch) judge(info *unix.TCPInfo, period time.Duration) Verdict {
	// A kernel that does not count segments leaves only keepalive.
	if info.Segs_in != w.segments || info.Segs_in == 0 {
		*w = Watch{segments: info.Segs_in}
		return Alive
	}
	w.quiet++
	if info.Unacked > 0 && info.Snd_wnd > 0 {
		w.unanswered++
	}
	switch {
	case w.quiet >= Periods && (w.unanswered > Periods/2 || time.Duration(w.quiet)*period >= twoProbes):
		return Dead
	case w.quiet == Periods/4:
		return Quiet
	}
	return Alive
}
