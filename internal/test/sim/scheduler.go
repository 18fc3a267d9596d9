package sim

import (
	"container/heap"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"runtime/debug"
	"time"
)

// maxIdle is how long threads may keep waking when nothing else happens. It is more
// than any of the engine's timeouts.
const maxIdle = 10 * time.Second

// A scheduler is the simulation's one clock and one source of chance. It runs events in
// order of time, and one thread at once.
type scheduler struct {
	random     *rand.Rand
	tail       int // the percentage of delays that are far longer than usual
	transcript io.Writer

	now        time.Duration
	lastActive time.Duration
	agenda     agenda
	scheduled  uint64
	current    *thread
	threads    int // that have not ended
	failure    error
}

type event struct {
	at    time.Duration
	order uint64
	place int // in the agenda, from 1; 0 if it is not there
	run   func()
}

// An agenda is a heap of events.
type agenda []*event

func (a agenda) Len() int { return len(a) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}

func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].place, a[j].place = i+1, j+1
}

func (a *agenda) Push(e any) {
	*a = append(*a, e.(*event))
	e.(*event).place = len(*a)
}

func (a *agenda) Pop() any {
	e := (*a)[len(*a)-1]
	*a, e.place = (*a)[:len(*a)-1], 0
	return e
}

// schedule enters e in the agenda, or moves it.
func (s *scheduler) schedule(e *event, at time.Duration) {
	s.scheduled++
	if e.at, e.order = at, s.scheduled; e.place == 0 {
		heap.Push(&s.agenda, e)
	} else {
		heap.Fix(&s.agenda, e.place-1)
	}
}

func (s *scheduler) after(d time.Duration, run func()) { s.schedule(&event{run: run}, s.now+d) }

// settle runs until nothing more would ever happen, or the run has failed.
func (s *scheduler) settle() {
	for s.lastActive = s.now; len(s.agenda) > 0 && s.failure == nil; {
		e := heap.Pop(&s.agenda).(*event)
		s.advance(e.at)
		e.run()
	}
}

func (s *scheduler) advance(to time.Duration) {
	if s.now = max(s.now, to); s.now > s.lastActive+maxIdle {
		s.fail("threads have kept waking for %v, and nothing has happened", maxIdle)
	}
}

// fail ends the run at the next switch. Threads that are then inside the engine cannot
// be unwound, since it would unlock what it has not locked, so they stay suspended.
func (s *scheduler) fail(format string, args ...any) {
	if s.failure == nil {
		s.failure = fmt.Errorf(format, args...)
		s.note("FAILED: %v", s.failure)
	}
}

// note adds a line to the transcript. Whether there is one changes nothing else.
func (s *scheduler) note(format string, args ...any) {
	if s.lastActive = s.now; s.transcript != nil {
		_, _ = fmt.Fprintf(s.transcript, "%12.3f µs  %s\n", float64(s.now)/1e3, fmt.Sprintf(format, args...))
	}
}

func (s *scheduler) chance(percent int) bool { return percent > 0 && s.random.IntN(100) < percent }

func oneOf[T any](s *scheduler, values ...T) T { return values[s.random.IntN(len(values))] }

// about returns a delay that is usually near d.
func (s *scheduler) about(d time.Duration) time.Duration {
	d = d/2 + time.Duration(s.random.Int64N(int64(d)+1))
	if s.chance(s.tail) {
		d <<= s.random.IntN(8)
	}
	return d
}

// upTo returns a delay of any order of magnitude from 50 ns to d.
func (s *scheduler) upTo(d time.Duration) time.Duration {
	for d > 100 && s.chance(80) {
		d /= 2
	}
	return time.Duration(s.random.Int64N(int64(d) + 1))
}

// A thread is a goroutine of a rank, as a coroutine.
type thread struct {
	event
	process *process
	resume  func() (struct{}, bool)
	yield   func(struct{}) bool

	spinning   bool // an arrival cuts its pause short
	wake, done <-chan struct{}
	woken      bool
}

// spawn runs f in a new thread, after a delay.
func (p *process) spawn(delay time.Duration, f func()) {
	t := &thread{process: p}
	t.run = t.dispatch
	t.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if cause := recover(); cause != nil {
				p.fail("rank %d panics: %v\n%s", p.rank, cause, debug.Stack())
			}
		}()
		t.yield = yield
		f()
		p.threads--
	})
	p.threads++
	p.schedule(&t.event, p.now+delay)
}

func (t *thread) dispatch() {
	p := t.process
	switch {
	case p.stoppedUntil > p.now:
		p.schedule(&t.event, p.stoppedUntil+p.about(wakeUp))
		return
	case p.holder != nil && p.holder != t:
		p.contenders = append(p.contenders, t)
		return
	}
	p.holder, p.current = nil, t
	t.resume()
	if p.current = nil; p.holder == nil {
		for _, other := range p.contenders {
			p.schedule(&other.event, p.now+p.about(handOver))
		}
		p.contenders = p.contenders[:0]
	}
	p.wakeAwaiters()
}

func (t *thread) suspend() { t.yield(struct{}{}) }

// pause lets time pass for a thread that does not have the engine's lock.
func (p *process) pause(d time.Duration) {
	p.schedule(&p.current.event, p.now+d)
	p.current.suspend()
}

// hold lets time pass for a thread that may have the lock: only other ranks run meanwhile.
func (p *process) hold(d time.Duration) {
	if p.failure == nil && (len(p.agenda) == 0 || p.agenda[0].at > p.now+d) {
		p.advance(p.now + d)
		return
	}
	p.holder = p.current
	p.pause(d)
}
