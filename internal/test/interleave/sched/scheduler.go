// Package sched runs processes as coroutines, of which a seed decides the order. A process
// gives way only at a scheduling point (hooks.go), or to sleep on descriptors (descriptors.go).
//
// Sockets and shared memory are the kernel's own. They add no chance to a run, since only
// one process runs at a time and no call blocks. Timers are virtual.
package sched

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"runtime/debug"
)

// maxSteps ends a run in which some process spins for ever. A sound run takes under a tenth of it.
const maxSteps = 3_000_000

// A Scheduler runs the processes of one job. Only one may exist at a time.
type Scheduler struct {
	// Rand is the source of every choice in the run.
	Rand *rand.Rand
	// Strike is called for a process that has reached a point chosen for a fault.
	Strike func(p *Process)
	// Reached counts how often each point and each mark was passed.
	Reached map[string]int

	processes []*Process
	running   *Process
	steps     int
	slice     int // the points that the running process may still pass
	failure   error

	meanSlice             int
	delayRate, strikeRate float64

	transcript io.Writer // or nil
	kernel
}

// current is where the hooks find the scheduler.
var current *Scheduler

// New returns the scheduler for a seed. It writes each step to transcript, unless that is nil.
// Close closes every descriptor that was opened in between.
func New(seed uint64, transcript io.Writer) *Scheduler {
	random := rand.New(rand.NewPCG(seed, 0))
	current = &Scheduler{
		Rand: random, Reached: map[string]int{}, transcript: transcript, kernel: newKernel(),
		meanSlice:  1 << random.IntN(8),
		delayRate:  0.5 / float64(int(1)<<random.IntN(6)),
		strikeRate: 0.1 / float64(int(1)<<random.IntN(6)),
	}
	return current
}

// Logf adds a line to the transcript.
func (s *Scheduler) Logf(format string, args ...any) {
	if s.transcript != nil {
		fmt.Fprintf(s.transcript, "%7d  %s\n", s.steps, fmt.Sprintf(format, args...))
	}
}

// Fail ends the run at the next point. Only the first failure counts.
func (s *Scheduler) Fail(err error) {
	if s.failure == nil {
		s.failure = err
		s.Logf("%v", err)
	}
}

// Settle runs the processes until each is asleep, stopped or over, and returns the run's failure.
// Timers may fire on the way, but Settle does not wait for one.
func (s *Scheduler) Settle() error {
	for s.failure == nil {
		p := s.next()
		if p == nil {
			break
		}
		if p.state == dying {
			p.closeNextSocket()
			continue
		}
		s.running, s.slice = p, 1+s.Rand.IntN(2*s.meanSlice)
		p.resume()
		s.running = nil
	}
	return s.failure
}

// next chooses the process to run, or returns nil if none can.
func (s *Scheduler) next() *Process {
	if s.Rand.IntN(4096) < s.meanSlice {
		s.processes[s.Rand.IntN(len(s.processes))].FireTimers()
	}
	if s.descriptorsChanged {
		s.wakeSleepers()
	}
	if p := s.pick(); p != nil {
		return p
	}
	s.wakeSleepers()
	return s.pick()
}

// pick takes a delayed process only if all that can run are delayed.
func (s *Scheduler) pick() (chosen *Process) {
	var soonest *Process
	candidates := 0
	for _, p := range s.processes {
		switch {
		case p.state != runnable && p.state != dying:
		case p.notBefore <= s.steps:
			candidates++
			if s.Rand.IntN(candidates) == 0 {
				chosen = p
			}
		case soonest == nil || p.notBefore < soonest.notBefore:
			soonest = p
		}
	}
	if chosen == nil {
		return soonest
	}
	return chosen
}

// point is where the running process is about to touch shared state.
func (s *Scheduler) point(site string) {
	p := s.running
	p.site = site
	s.steps++
	s.slice--
	s.Reached[site]++
	if s.steps > maxSteps {
		s.Fail(fmt.Errorf("livelock: %v is still busy after %d steps, at %s", p, maxSteps, site))
	}
	// The nth visit to a site has 1/n of the first one's chance. Rare sites are thus
	// struck about as often as those of the hot path.
	switch luck := s.Rand.Float64() * float64(s.Reached[site]); {
	case luck < s.strikeRate:
		s.Strike(p)
	case luck < s.strikeRate+s.delayRate:
		p.notBefore, s.slice = s.steps+1<<s.Rand.IntN(13), 0
	}
	if s.slice <= 0 || p.state != runnable || s.failure != nil {
		p.giveWay()
	}
	if s.transcript != nil {
		s.Logf("  %v  %s", p, site)
	}
}

// Close discards the processes, and frees what they have left.
func (s *Scheduler) Close() error {
	for _, p := range s.processes {
		p.discard()
	}
	return s.release()
}

type state int

const (
	runnable state = iota
	asleep
	stopped
	dying // it runs no more, but some of its sockets are still open
	over
)

// A Process is a coroutine with descriptors of its own.
type Process struct {
	scheduler *Scheduler
	name      string
	state     state
	site      string // the last point that it reached
	notBefore int    // the step until which it is delayed

	resume  func() (struct{}, bool)
	yield   func(struct{}) bool
	discard func()
	reaped  func()

	descriptors
}

// errDiscarded unwinds a process whose run is over.
var errDiscarded = errors.New("the process was discarded")

// Spawn adds a process, which ends when main returns. It must have closed its sockets by then.
func (s *Scheduler) Spawn(name string, main func()) *Process {
	p := &Process{scheduler: s, name: name}
	p.resume, p.discard = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			cause := recover()
			if err, _ := cause.(error); cause != nil && !errors.Is(err, errDiscarded) {
				s.Fail(fmt.Errorf("panic: %v, after %s: %v\n%s", p, p.site, cause, debug.Stack()))
			}
		}()
		debug.SetPanicOnFault(true) // so that a use of unmapped memory is reported with its seed
		p.yield = yield
		main()
		p.state = over
	})
	s.processes = append(s.processes, p)
	return p
}

func (p *Process) giveWay() {
	if !p.yield(struct{}{}) {
		panic(errDiscarded)
	}
}

func (p *Process) String() string { return p.name }

// Site returns the point that p is at, or passed last.
func (p *Process) Site() string { return p.site }

// Stop is SIGSTOP for the running process.
func (p *Process) Stop() {
	p.state = stopped
	p.scheduler.Logf("%v is stopped before %s", p, p.site)
}

// Continue is SIGCONT for a stopped process.
func (p *Process) Continue() {
	p.state = runnable
	p.scheduler.Logf("%v continues", p)
}

// Kill is SIGKILL: p runs no further, not even its deferred calls, and its sockets close one by one.
// Then reaped is called, as its PID is free for another process.
func (p *Process) Kill(reaped func()) {
	p.state, p.reaped = dying, reaped
	p.scheduler.Logf("%v is killed before %s", p, p.site)
}

// Stopped reports whether p waits for Continue.
func (p *Process) Stopped() bool { return p.state == stopped }

// Ended reports whether p has returned or was killed.
func (p *Process) Ended() bool { return p.state >= dying }
