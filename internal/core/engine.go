// Package core is the engine without its types: requests, peers, credit and communicators. It takes
// its transports, its clock and its memory as arguments.
//
// A message goes from calls.go through send.go and post.go to a link. A blocking receive takes it from
// there if it is the next record (take.go). Otherwise it goes through dispatch.go and arrive.go to the
// receive that recv.go has posted. A long one takes a rendezvous on the way (sending.go, receiving.go,
// move.go). Whoever waits drives all this (wait.go, progress.go).
//
// An Engine has what is polled and pooled, and a Job (job.go) all that a peer can name.
//
// The other parts of the engine are packages below this one. Package sched has the one lock, which
// guards everything here, and decides who waits how. Port.go, observe.go and channels.go join the rest.
package core

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/tryst/tryst/internal/core/budget"
	"github.com/tryst/tryst/internal/core/buffer"
	"github.com/tryst/tryst/internal/core/callsite"
	"github.com/tryst/tryst/internal/core/rounds"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

// An Engine makes progress for the one Job of a rank, or for all the connections of a process, each of
// which is a Job of two. It has no table of its jobs, so those that are idle cost it no time.
type Engine struct {
	sched sched.Scheduler

	// These never change.
	limits budget.Limits
	pool   *budget.Pool // It is nil unless the jobs are connections.
	memory buffer.Memory
	log    *slog.Logger
	sites  *callsite.Table // It is nil unless the rank records a trace or follows a profile.

	sources []transport.Transport // Only those that have had a link are polled.
	reader  transport.Reader      // A wildcard watches this one of them, shared memory for choice. It may be nil.

	// This is the work that progress.go does.
	dirty            []*peer          // They have records to flush.
	busy             list.List[*peer] // They have records that wait for room, or bytes to move.
	fencing          []*peer
	timed            list.List[*Job] // They may have a timer running.
	transfers        int             // It counts the sendings and receivings,
	plannedTransfers int             // and this the messages of planned channels that are under way.
	stager           stager
	stalls           stalls

	named   int // It counts the peers that have been named, in all jobs.
	history *selector.Table
	spare   spares
}

// spares keep a steady state from allocating.
type spares struct {
	ops        list.Pool[op]
	sendings   list.Pool[sending]
	receivings list.Pool[receiving]
	messages   list.Pool[message]
	buffers    buffer.Pool
	rounds     rounds.Shared

	// These hold the heads of records, which would escape to the heap through a Link.
	envelope [wire.EnvelopeSize]byte
	piece    [wire.PieceSize]byte
	control  [wire.MaxControlSize]byte
}

// NewShared returns an engine for connections, which NewJob adds. Only Stop ends it.
func NewShared(machine sched.Machine, memory buffer.Memory, log *slog.Logger) *Engine {
	pool, limits := budget.NewPool()
	return newEngine(Config{Machine: machine, Memory: memory, Logger: log}, limits, pool)
}

func newEngine(config Config, limits budget.Limits, pool *budget.Pool) *Engine {
	e := &Engine{limits: limits, pool: pool, memory: config.Memory, log: config.Logger, history: new(selector.Table)}
	e.spare.rounds.Memory, e.stager.limit = e.memory, cmp.Or(config.Staging, forcedStagingLimit)
	e.sched.Start(config.Machine, e, config.Contended)
	return e
}

// Stop frees an engine whose jobs have all stopped, and closes its transports on the way.
func (e *Engine) Stop(transports io.Closer) error {
	e.sched.Lock()
	e.sources, e.reader, e.spare.buffers, e.spare.rounds.Memory = nil, nil, buffer.Pool{}, nil
	e.sched.Stop()
	e.unlock()
	err := transports.Close()
	e.sched.Lock()
	defer e.unlock()
	return errors.Join(err, e.sched.Machine().Close(), e.memory.Close())
}

// Locked calls f with the lock held.
func (e *Engine) Locked(f func()) {
	e.sched.Lock()
	defer e.unlock()
	f()
}

// Host returns the engine as transports see it.
func (e *Engine) Host() transport.Host { return host{e.sched.Machine(), e} }

type host struct {
	sched.Machine
	engine *Engine
}

func (h host) Wake() { h.engine.sched.Interrupt() }

func (h host) Logger() *slog.Logger { return h.engine.log }

func (h host) Check() bool { return h.engine.sched.Check() }

// unlock ends a call.
func (e *Engine) unlock() {
	if len(e.dirty) > 0 {
		e.Flush()
	}
	e.sched.Unlock()
}

func (e *Engine) now() time.Duration { return e.sched.Now() }
