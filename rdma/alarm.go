package rdma

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// An alarm is a timer with a descriptor, so that it can end a rank's sleep.
type alarm struct {
	mu     sync.Mutex // The collector's goroutine rings it too.
	fd     int
	isOpen bool
	delay  time.Duration // what it was last set to, or 0 once it has rung
}

func (m *alarm) open() (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fd, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	m.isOpen, m.delay = err == nil, 0
	return err
}

// set makes the alarm ring within delay.
func (m *alarm) set(delay time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isOpen && (m.delay == 0 || delay < m.delay) {
		m.delay = delay
		_ = unix.TimerfdSettime(m.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(delay))}, nil) // fails only for a bad argument
	}
}

func (m *alarm) ringNow() { m.set(time.Nanosecond) }

// clear follows a ring.
func (m *alarm) clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	var rings [8]byte
	_, _ = unix.Read(m.fd, rings[:]) // It finds nothing if the alarm has just been set again.
	m.delay = 0
}

func (m *alarm) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.isOpen = false
	_ = unix.Close(m.fd)
}
