package sched

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// maxDescriptors bounds those of one run.
const maxDescriptors = 200

// A kernel is the account of what a run holds, since a killed process frees nothing itself.
type kernel struct {
	// The descriptors from firstDescriptor on are the run's.
	firstDescriptor int
	// descriptorsChanged says that a sleeper may have something to wake for.
	descriptorsChanged bool
	// mappings has the function that undoes each, by its first byte. Both ends of a link
	// join at once, outside the schedule, so it is a map for concurrent use.
	mappings *sync.Map
}

func newKernel() kernel {
	last := maxDescriptors
	for last > unix.Stderr && inode(last) == 0 {
		last--
	}
	return kernel{firstDescriptor: last + 1, mappings: &sync.Map{}}
}

func (k *kernel) release() (err error) {
	for _, unmap := range k.mappings.Range {
		err = errors.Join(err, unmap.(func() error)())
	}
	for fd := k.firstDescriptor; fd < k.firstDescriptor+maxDescriptors; fd++ {
		_ = unix.Close(fd) // most are not open
	}
	return err
}

// inode returns 0 if fd is not open.
func inode(fd int) uint64 {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return 0
	}
	return stat.Ino
}

// descriptors are those of one process.
type descriptors struct {
	sockets []uint64 // by inode, as a link keeps a duplicate
	watches []watch
	timers  []int // those that are set
	alarmed bool  // its sleep has a time limit
}

type watch struct {
	fd     int
	events uint32
	ready  func()
}

// Own says that the socket is p's, under whatever descriptor, and so closes if p is killed.
func (p *Process) Own(socket int) { p.sockets = append(p.sockets, inode(socket)) }

func (p *Process) closeNextSocket() {
	s := p.scheduler
	if len(p.sockets) == 0 {
		p.state = over
		p.reaped()
		return
	}
	i := s.Rand.IntN(len(p.sockets))
	for fd := s.firstDescriptor; fd < s.firstDescriptor+maxDescriptors; fd++ {
		if inode(fd) == p.sockets[i] {
			_ = unix.Close(fd) // it is open
			s.descriptorsChanged = true
			break
		}
	}
	p.sockets = slices.Delete(p.sockets, i, i+1)
}

// Watch is transport.Host's. The events of poll have the values of epoll's.
func (p *Process) Watch(fd int, events uint32, ready func()) error {
	p.Unwatch(fd)
	p.watches = append(p.watches, watch{fd, events, ready})
	return nil
}

// Unwatch is transport.Host's.
func (p *Process) Unwatch(fd int) {
	p.watches = slices.DeleteFunc(p.watches, func(w watch) bool { return w.fd == fd })
	p.timers = slices.DeleteFunc(p.timers, func(timer int) bool { return timer == fd })
}

// Check is transport.Host's.
func (p *Process) Check() bool {
	Point("epoll_wait")
	ready := p.readyDescriptors()
	for _, i := range p.scheduler.Rand.Perm(len(ready)) {
		// An earlier callback may have ended the watch.
		if at := slices.IndexFunc(p.watches, func(w watch) bool { return w.fd == ready[i] }); at >= 0 {
			p.watches[at].ready()
		}
	}
	return len(ready) > 0
}

func (p *Process) readyDescriptors() (ready []int) {
	polled := make([]unix.PollFd, len(p.watches))
	for i, w := range p.watches {
		polled[i] = unix.PollFd{Fd: int32(w.fd), Events: int16(w.events)}
	}
	_, err := unix.Poll(polled, 0)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Poll(polled, 0)
	}
	for _, fd := range polled {
		if fd.Revents&unix.POLLNVAL != 0 {
			err = unix.EBADF
		}
		if fd.Revents != 0 {
			ready = append(ready, int(fd.Fd))
		}
	}
	if err != nil {
		p.scheduler.Fail(fmt.Errorf("misuse: %v cannot poll what it watches: %w", p, err))
	}
	return ready
}

// Sleep returns once a watched descriptor is ready, or after Wake. With alarm, FireTimers ends it too.
func (p *Process) Sleep(alarm bool) {
	p.scheduler.Logf("%v sleeps", p)
	p.state, p.alarmed, p.scheduler.descriptorsChanged = asleep, alarm, true
	p.giveWay()
}

// Wake ends p's sleep, if it sleeps.
func (p *Process) Wake() {
	if p.state == asleep {
		p.state, p.alarmed = runnable, false
		p.scheduler.Logf("%v wakes", p)
	}
}

func (s *Scheduler) wakeSleepers() {
	s.descriptorsChanged = false
	for _, p := range s.processes {
		if p.state == asleep && len(p.readyDescriptors()) > 0 {
			p.Wake()
		}
	}
}

// FireTimers lets p's timers and the alarm of its sleep expire.
func (p *Process) FireTimers() {
	if p.Ended() {
		return
	}
	for _, timer := range p.timers {
		p.scheduler.Logf("a timer of %v fires", p)
		_, _ = unix.Write(timer, binary.NativeEndian.AppendUint64(nil, 1)) // the count cannot overflow
		p.scheduler.descriptorsChanged = true
	}
	p.timers = nil
	if p.alarmed {
		p.Wake()
	}
}
