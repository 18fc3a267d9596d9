// Package machine is the real sched.Machine: Go's clock and scheduler, and epoll.
//
// It is a part of the engine; programs import package engine instead.
package machine

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/sys/poller"
)

// inProcess is above one in tests, where a rank's peers are goroutines.
var inProcess atomic.Int32

// A Machine serves one rank.
type Machine struct {
	*poller.Poller
	epoch time.Time
}

// New returns a Machine that watches nothing.
func New() (*Machine, error) {
	p, err := poller.New()
	if err != nil {
		return nil, err
	}
	inProcess.Add(1)
	return &Machine{p, time.Now().Add(-1)}, nil
}

// Now implements sched.Machine.
func (m *Machine) Now() time.Duration { return time.Since(m.epoch) }

// Epoch returns what CLOCK_MONOTONIC showed when Now was 0, to within some tens of nanoseconds.
func (m *Machine) Epoch() (epoch time.Duration) {
	// Each reading is too low by the time between its two halves.
	for range 4 {
		var t unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // which every kernel has
		epoch = max(epoch, time.Duration(t.Nano())-m.Now())
	}
	return epoch
}

// Go implements sched.Machine.
func (*Machine) Go(f func()) { go f() }

// Await implements sched.Machine.
func (*Machine) Await(wake, done <-chan struct{}) (woken bool) {
	if done == nil {
		<-wake
		return true
	}
	select {
	case <-wake:
		return true
	case <-done:
		return false
	}
}

// YieldProcessor implements sched.Machine.
func (*Machine) YieldProcessor() { runtime.Gosched() }

// YieldThread implements sched.Machine.
func (*Machine) YieldThread() { cpu.Yield() }

// Processors implements sched.Machine.
func (*Machine) Processors() int { return runtime.GOMAXPROCS(0) }

// Shared implements sched.Machine.
func (*Machine) Shared() bool { return inProcess.Load() > 1 }

// Close implements sched.Machine.
func (m *Machine) Close() error {
	inProcess.Add(-1)
	return m.Poller.Close()
}
