package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/core"
)

const (
	wakeUp   = 5 * time.Microsecond  // of a thread that sleeps
	handOver = 100 * time.Nanosecond // of the lock
)

// A process is one rank as the system sees it, and its engine's sched.Machine.
type process struct {
	*fabric
	rank   int
	engine *core.Job

	// dead cuts it off from the fabric. Its threads go on, so that they can end.
	dead         bool
	stoppedUntil time.Duration

	holder     *thread   // is paused, perhaps with the lock
	contenders []*thread // are due, and wait for the holder
	awaiters   []*thread
	polls      bool // it has a link; until then Now is all that its spin loops call
	idle       int  // calls from spin loops since it last had work

	sleeper   *thread
	listening bool
	deadline  time.Duration // of the current or next Sleep; 0 for none
	rung      bool          // a descriptor is ready

	ports   [linkKinds]port
	links   []*link
	hangups []*link      // whose end only Check reveals
	settled map[int]bool // ranks that the engine has been, or will be, told of
	deaf    bool         // its network is closed
	staged  int
}

// spin charges a turn of a loop that waits. Turns get dearer, so that the engine's spins,
// which are measured in time, end within a few hundred.
func (p *process) spin() {
	if p.idle++; p.idle&(p.idle-1) != 0 && p.idle%64 != 0 {
		return
	}
	t := p.current
	t.spinning = true
	p.hold(min(p.turn*time.Duration(p.idle+p.idle*p.idle/8), 2*time.Millisecond))
	t.spinning = false
}

// Now implements sched.Machine, as do the methods up to Close.
func (p *process) Now() time.Duration {
	if p.current == nil {
		return p.now // the run is over, and its trace is being read
	}
	if p.spin(); !p.polls {
		p.hold(p.about(handshake))
	}
	p.now++
	return p.now
}

func (p *process) Go(f func()) { p.spawn(p.about(wakeUp), f) }

func (p *process) Await(wake, done <-chan struct{}) bool {
	t := p.current
	if t.wake, t.done = wake, done; !t.ready() {
		p.awaiters = append(p.awaiters, t)
		t.suspend()
	}
	p.idle = 0
	return t.woken
}

// ready is one look at the channels of Await. If both are ready, either wins.
func (t *thread) ready() bool {
	ended := tryReceive(t.done)
	t.woken = (!ended || t.process.chance(50)) && tryReceive(t.wake)
	return ended || t.woken
}

func tryReceive(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// wakeAwaiters follows anything that may have made a channel of this process ready.
func (p *process) wakeAwaiters() {
	p.awaiters = slices.DeleteFunc(p.awaiters, func(t *thread) bool {
		ready := t.ready()
		if ready {
			p.schedule(&t.event, p.now+p.about(wakeUp))
		}
		return ready
	})
}

func (p *process) YieldProcessor() {
	if len(p.contenders) > 0 {
		p.pause(p.about(handOver))
	} else {
		p.spin()
	}
}

func (p *process) YieldThread() {
	if p.crowded {
		p.hold(p.about(time.Duration(1+p.idle) * time.Microsecond))
	}
}

func (p *process) Processors() int { return p.processors }
func (p *process) Shared() bool    { return p.shared }

// The links need no descriptors: they ring.
func (*process) Watch(int, uint32, func()) error { return errors.ErrUnsupported }
func (*process) Unwatch(int)                     {}

func (p *process) Check() bool {
	rung, hangups := p.rung, p.hangups
	p.rung, p.hangups = false, nil
	for _, l := range hangups {
		l.noticeEnd()
	}
	return rung
}

func (p *process) Limit(d time.Duration) {
	if p.deadline = 0; d != 0 {
		p.deadline = p.now + d
	}
}

func (p *process) Interrupt() {
	p.deadline = -1
	p.rouse()
}

func (p *process) Sleep(listen bool) {
	t := p.current
	p.sleeper, p.listening = t, listen
	if p.deadline < 0 || listen && p.rung {
		p.rouse()
	} else if p.deadline > 0 {
		p.schedule(&t.event, p.deadline)
	}
	t.suspend()
	p.sleeper, p.idle = nil, 0
}

func (*process) Close() error { return nil }

// rouse ends a Sleep.
func (p *process) rouse() {
	if t := p.sleeper; t != nil && !slices.Contains(p.contenders, t) {
		p.schedule(&t.event, p.now+p.about(wakeUp))
		p.sleeper = nil
	}
}

// ring makes a descriptor ready.
func (p *process) ring() {
	if p.rung = true; p.listening {
		p.rouse()
	}
}

// stop is SIGSTOP, and SIGCONT after d. It takes effect at the next switch.
func (p *process) stop(d time.Duration) {
	p.note("rank %d is stopped for %v", p.rank, d)
	p.stoppedUntil = max(p.stoppedUntil, p.now+d)
}

// kill is SIGKILL.
func (p *process) kill() {
	p.dead = true
	for _, l := range p.links {
		l.leaveRemains()
		l.sever()
	}
}
