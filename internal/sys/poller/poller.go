// Package poller watches the transports' descriptors, and lets one goroutine
// sleep on them in Go's own poller.
//
// The descriptors are in an inner epoll set, which is in an outer one, which Go
// polls. The outer set listens to the inner only while the goroutine wants to be
// woken; otherwise every packet would wake one of the runtime's threads as well
// as reach the waiter that spins for it.
//
// It is a part of the engine; programs import package engine instead.
package poller

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Poller needs one lock held for all its methods but Sleep.
type Poller struct {
	inner     int
	outer     *os.File
	outerFD   int // outer.Fd would make it blocking
	raw       syscall.RawConn
	callbacks map[int32]func()
	events    [64]unix.EpollEvent

	// Only Sleep uses these.
	step            func(fd uintptr) bool
	listen, started bool
}

// New returns a Poller that watches nothing.
func New() (*Poller, error) {
	inner, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll_create1: %w", err)
	}
	outer, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("epoll_create1: %w", err), unix.Close(inner))
	}
	err = errors.Join(unix.SetNonblock(outer, true), unix.EpollCtl(outer, unix.EPOLL_CTL_ADD, inner, &unix.EpollEvent{}))
	p := &Poller{inner: inner, outerFD: outer, outer: os.NewFile(uintptr(outer), "epoll"), callbacks: map[int32]func(){}}
	p.step = p.sleepStep
	raw, rawErr := p.outer.SyscallConn()
	p.raw = raw
	if err = errors.Join(err, rawErr, p.outer.SetReadDeadline(time.Time{})); err != nil {
		return nil, errors.Join(fmt.Errorf("set up epoll: %w", err), p.Close())
	}
	return p, nil
}

// Watch makes Check call ready while fd has one of the events.
func (p *Poller) Watch(fd int, events uint32, ready func()) error {
	change := unix.EPOLL_CTL_ADD
	if p.callbacks[int32(fd)] != nil {
		change = unix.EPOLL_CTL_MOD
	}
	if err := unix.EpollCtl(p.inner, change, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}); err != nil {
		return fmt.Errorf("epoll_ctl: %w", err)
	}
	p.callbacks[int32(fd)] = ready
	return nil
}

// Unwatch undoes Watch, if it was called.
func (p *Poller) Unwatch(fd int) {
	if p.callbacks[int32(fd)] != nil {
		delete(p.callbacks, int32(fd))
		_ = unix.EpollCtl(p.inner, unix.EPOLL_CTL_DEL, fd, nil) // fails only for a descriptor that is not there
	}
}

// Check runs the callbacks of ready descriptors, and reports whether there were any.
func (p *Poller) Check() bool {
	n := readyNow(p.inner, p.events[:])
	for _, event := range p.events[:n] {
		if ready := p.callbacks[event.Fd]; ready != nil {
			ready()
		}
	}
	return n > 0
}

// Limit sets how long the current or next Sleep may last; 0 means for ever.
func (p *Poller) Limit(d time.Duration) {
	var deadline time.Time
	if d != 0 {
		deadline = time.Now().Add(d)
	}
	_ = p.outer.SetReadDeadline(deadline) // New has checked that deadlines work
}

// Interrupt ends the current or next Sleep.
func (p *Poller) Interrupt() { p.Limit(-1) }

// Sleep blocks until the limit passes or, if listen is set, a descriptor is ready.
func (p *Poller) Sleep(listen bool) {
	p.listen, p.started = listen, false
	_ = p.raw.Read(p.step) // the only error is that the limit has passed
	if listen && p.started {
		p.forward(0)
	}
	wakeMonitor()
}

// sleepStep runs before and after the wait. Go forgets earlier readiness just
// before the first call, so listening must not begin sooner.
func (p *Poller) sleepStep(uintptr) (done bool) {
	done, p.started = p.started, true
	if !done && p.listen {
		p.forward(unix.EPOLLIN)
		// An event from before raises no new edge if the outer set still lists the last one.
		var event [1]unix.EpollEvent
		done = readyNow(p.outerFD, event[:]) > 0
	}
	return done
}

// forward sets the events of the inner set that reach the outer.
func (p *Poller) forward(events uint32) {
	// Changing an existing entry cannot fail.
	_ = unix.EpollCtl(p.outerFD, unix.EPOLL_CTL_MOD, p.inner, &unix.EpollEvent{Events: events})
}

// Close frees the descriptors. No Sleep is under way.
func (p *Poller) Close() error { return errors.Join(p.outer.Close(), unix.Close(p.inner)) }
