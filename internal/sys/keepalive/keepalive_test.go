package keepalive

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestWhenSilenceIsADeath(t *testing.T) {
	const never = time.Hour
	idle := unix.TCPInfo{Segs_in: 9, Snd_wnd: 1}
	owed := unix.TCPInfo{Segs_in: 9, Snd_wnd: 1, Unacked: 1}
	full := unix.TCPInfo{Segs_in: 9, Unacked: 1}
	for name, c := range map[string]struct {
		info                    unix.TCPInfo
		timeout, after, orUntil time.Duration
	}{
		"idle":                                  {idle, 30 * time.Second, 26 * time.Second, 30 * time.Second},
		"a full window":                         {full, 3 * time.Second, 2500 * time.Millisecond, 3 * time.Second},
		"a short timeout, with an answer owed":  {owed, time.Second, 800 * time.Millisecond, time.Second},
		"a short timeout, with only keepalive":  {full, time.Second, 2500 * time.Millisecond, 3 * time.Second},
		"a kernel that does not count segments": {unix.TCPInfo{}, time.Second, never, 2 * never},
	} {
		var w Watch
		var elapsed time.Duration // since the look that saw the last segment
		period := Period(c.timeout)
		for w.judge(&c.info, period) != Dead && elapsed < never {
			elapsed += period
		}
		if elapsed < c.after || elapsed+period > c.orUntil {
			t.Errorf("%s: dead after %v to %v", name, elapsed, elapsed+period)
		}
	}
}

func TestOneSegmentStartsTheCountAgain(t *testing.T) {
	var w Watch
	lulls := 0
	for look := range 5 * Periods {
		info := unix.TCPInfo{Segs_in: uint32(1 + look/Periods), Snd_wnd: 1, Unacked: 1}
		switch w.judge(&info, time.Second) {
		case Dead:
			t.Fatalf("dead at look %d", look)
		case Quiet:
			lulls++
		case Alive:
		}
	}
	if lulls != 5 {
		t.Errorf("%d lulls, want 5", lulls)
	}
}

func TestAnyTimeoutSuitsTheKernel(t *testing.T) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(socket)
	option := func(name int) time.Duration {
		value, err := unix.GetsockoptInt(socket, unix.IPPROTO_TCP, name)
		if err != nil {
			t.Fatal(err)
		}
		return time.Duration(value)
	}
	for timeout := time.Nanosecond; timeout < 1<<61; timeout *= 3 {
		if err := Tune(socket, timeout); err != nil {
			t.Fatalf("%v: %v", timeout, err)
		}
		interval := option(unix.TCP_KEEPINTVL) * time.Second
		limit := option(unix.TCP_KEEPIDLE)*time.Second + option(unix.TCP_KEEPCNT)*interval
		if timeout < 1000*time.Hour && (limit < timeout || limit > max(timeout+interval, 3*time.Second)) {
			t.Errorf("for %v, the kernel gives up after %v", timeout, limit)
		}
	}
}
