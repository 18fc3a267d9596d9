package main

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/test/interleave/sched"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/shm"
)

// A rank is a process with a random program, and the transport's Host.
type rank struct {
	*sched.Process
	job       *job
	index     int
	transport transport.Transport
	ends      []*end

	turns   int  // what is left of its program
	woken   bool // the transport has asked for a Poll
	leaving bool // it closes its links, one at a time, and then ends
	killed  bool

	// The buffers of its transfers come from both kinds of memory.
	arena           *arena.Arena
	shared, private []byte
	transfers       []*transfer
}

func newRank(j *job, index, size int) (r *rank, err error) {
	r = &rank{job: j, index: index, turns: j.Rand.IntN(40)}
	r.Process = j.Spawn(fmt.Sprintf("rank %d", index), r.main)
	if r.arena, err = arena.New(); err != nil {
		return nil, err
	}
	r.transport, err = shm.Open(r, r.arena, size)
	return r, err
}

func (r *rank) free() error {
	if r.private == nil {
		return r.arena.Close()
	}
	return errors.Join(r.arena.Close(), unix.Munmap(r.private))
}

// Wake implements transport.Host.
func (r *rank) Wake() { r.woken = true }

// Logger implements transport.Host.
func (r *rank) Logger() *slog.Logger { return slog.New(slog.DiscardHandler) }

func (r *rank) leave() {
	r.job.Logf("%v is to close", r)
	r.leaving = true
	r.Process.Wake()
}

func (r *rank) kill() {
	r.killed = true
	// Its addresses will be another process's, while its shared memory stays as it is.
	r.Kill(func() { poison(r.private) })
}

// hasPlans reports whether r has something to do that no peer will prompt.
func (r *rank) hasPlans() bool {
	return r.leaving || r.turns > 0 || slices.ContainsFunc(r.ends, func(e *end) bool { return e.state == joined || e.state == fencing })
}

func (r *rank) main() {
	random := r.job.Rand
	for !r.leaving || slices.ContainsFunc(r.ends, func(e *end) bool { return e.state != closed }) {
		r.takeTurn()
		for range random.IntN(4) {
			r.progress()
		}
		if random.IntN(8) == 0 {
			r.Check()
		}
		if !r.hasPlans() || random.IntN(4) == 0 {
			r.wait()
		}
	}
	if err := r.transport.Close(); err != nil {
		r.job.failf("misuse: %v cannot close its transport: %v", r, err)
	}
}

// takeTurn does the next thing in r's program.
func (r *rank) takeTurn() {
	j := r.job
	e := oneOf(j.Rand, r.ends...)
	if r.leaving {
		e.hangUp()
		return
	}
	for _, other := range r.ends {
		if other.state == joined && j.Rand.IntN(2) == 0 {
			other.start()
		}
	}
	if r.turns == 0 {
		return
	}
	r.turns--
	if r.index != 0 && j.Rand.IntN(4) < j.focus {
		e = r.ends[0]
	}
	switch action := j.Rand.IntN(32); {
	case e.state != up:
	case action == 0 && j.cuts:
		e.hangUp()
	case action < 3, j.moves && action%2 == 0:
		e.offerTransfer()
	case action < 6:
		for _, each := range r.ends {
			each.burst(1 + j.Rand.IntN(4))
		}
	case action < 12:
		e.take()
	default:
		e.burst(1 + j.Rand.IntN(1<<j.Rand.IntN(6)))
	}
}

// progress is the core's: it polls, retries what was refused, and flushes last.
func (r *rank) progress() (worked bool) {
	r.woken = false
	if r.job.Rand.IntN(4) == 0 {
		worked = oneOf(r.job.Rand, r.ends...).take()
	}
	worked = r.transport.Poll() || worked
	for _, e := range r.ends {
		worked = e.advance() || worked
	}
	for _, e := range r.ends {
		e.flush()
	}
	return worked || r.woken
}

// wait makes progress until there is none, and then sleeps once. A rank that is told to leave does not wait.
func (r *rank) wait() {
	for leaving := r.leaving; r.leaving == leaving; {
		if !r.progress() && r.transport.Arm() && !r.woken {
			r.Sleep(r.hasPlans())
			r.Check()
			return
		}
	}
}

// A holder is the transport with the method that its rewritten copy gains.
type holder interface {
	// Holdings returns the lanes that are lent, and the bytes of cells that cannot be taken back.
	Holdings() (lanes, cellBytes int)
}

// judgeHoldings checks a rank whose peers have all ended.
func (r *rank) judgeHoldings() {
	if lanes, cellBytes := r.transport.(holder).Holdings(); lanes > 0 || cellBytes > 0 {
		r.job.failf("leak: %v has %d lanes and %d bytes of cells out with peers that have ended%s", r, lanes, cellBytes, r.job.absentees())
	}
}
