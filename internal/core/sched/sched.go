// Package sched decides which goroutine works for a rank, and how the others wait.
//
// One lock guards the whole engine. Of the goroutines that wait, at most one is the driver, which
// spins on Work.Progress (wait.go, spin.go); the others yield (yield.go) or park. A background
// goroutine makes progress when nobody else does (background.go). Every method needs the lock,
// unless it says otherwise.
package sched

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tryst/tryst/internal/list"
)

// Work is what a Scheduler runs.
type Work interface {
	// Progress does a bounded amount of whatever can be done, and reports whether there was anything.
	Progress() bool
	// Flush sends the queued records on their way.
	Flush()
	// Load describes what is outstanding.
	Load() Load
	// Arm has the transports wake a sleep. It returns false if there is work already.
	Arm() bool
	// Tick runs the timers that are due.
	Tick()
	// Timeout returns how soon Tick or Progress is needed though nothing arrives, or 0 for never.
	Timeout() time.Duration
}

// Load is the outstanding work.
type Load struct {
	Queued    bool // There is work that no arrival will prompt.
	Transfers bool // Long messages are under way.
	Staging   bool // A blocked send may soon be set free by a copy, so its waiter must not park.
}

// A Machine is the engine's only source of time, goroutines and sleep, so that a
// simulator can supply all three. Await, YieldProcessor and Sleep are called without
// the lock, and are the only places where another goroutine of the engine must run.
type Machine interface {
	// Now is a monotonic time, above zero.
	Now() time.Duration
	// Go runs f in a new goroutine.
	Go(f func())
	// Await receives from wake, unless done, which may be nil, is closed first.
	Await(wake, done <-chan struct{}) (woken bool)
	// YieldProcessor lets other goroutines run.
	YieldProcessor()
	// YieldThread lets other processes run.
	YieldThread()
	// Processors is how many goroutines can run at once.
	Processors() int
	// Shared reports whether other ranks are goroutines of this process.
	Shared() bool

	// The rest are those of poller.Poller.

	Watch(fd int, events uint32, ready func()) error
	Unwatch(fd int)
	Check() bool
	Limit(d time.Duration)
	Interrupt()
	Sleep(listen bool)
	io.Closer
}

// A Scheduler serves one rank. It must not be copied.
//
// While any waiter is parked, progress is in the hands of the driver, of a waiter that has been
// woken, or else of the background goroutine.
type Scheduler struct {
	mu         sync.Mutex
	contenders atomic.Int32 // Goroutines that wait for mu, which a driver holds while it spins.
	machine    Machine
	work       Work
	calls      uint // It counts the calls of Lock,
	receives   uint // and this those of Receiving.

	driver     *Waiter
	parked     list.List[*Waiter]
	conditions list.List[*Waiter]
	resting    list.List[*Waiter] // Those of helpers.
	waking     int                // Waiters that have been woken and have yet to run.
	spare      list.Pool[Waiter]

	spinner    spinner
	yields     yields
	watch      watch
	background background
	compute    computeClock
}

// Start begins the background goroutine, and needs no lock. With contended, the Scheduler acts as
// if another goroutine always wanted the lock, which lets a simulation interleave more finely.
func (s *Scheduler) Start(machine Machine, work Work, contended bool) {
	s.machine, s.work = machine, work
	if contended {
		s.contenders.Add(1)
	}
	s.spinner.firstYield = anyProcessorYield
	if machine.Processors() == 1 {
		s.spinner.firstYield = onlyProcessorYield
	}
	s.watch.run = s.driveForChannels
	s.background.done = make(chan struct{})
	machine.Go(s.runBackground)
}

// Machine returns the one that Start was given. It needs no lock.
func (s *Scheduler) Machine() Machine { return s.machine }

// Now reads the machine's clock. It needs no lock.
func (s *Scheduler) Now() time.Duration { return s.machine.Now() }

// Lock begins a call into the engine.
func (s *Scheduler) Lock() {
	if !s.mu.TryLock() {
		s.contend()
	}
	s.calls++
}

func (s *Scheduler) contend() {
	s.contenders.Add(1)
	s.mu.Lock()
	s.contenders.Add(-1)
}

// Unlock ends a call, and sees to it that the work which the call has queued goes on.
func (s *Scheduler) Unlock() {
	if s.background.listening && (s.conditions.Len() > 0 || s.work.Load().Queued) {
		s.Interrupt()
	}
	s.mu.Unlock()
}
