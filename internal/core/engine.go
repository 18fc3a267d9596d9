// Package core is the engine without its types: requests, peers, credit and communicators. It takes
// its transports, its clock and its memory as arguments.
//
// A message goes from calls.go through send.go and post.go to a link. A blocking receive takes it from
// there if it is the next record (take.go). Otherwise it goes through dispatch.go and arrive.go to the
// receive that recv.go has posted. A long one takes a rendezvous on the way (sending.go, receiving.go,
// move.go). Whoever waits drives all this (wait.go, progress.go).
//
// The other parts of the engine are packages below this one. Package sched has the one lock, which
// guards everything here, and decides who waits how. Port.go, observe.go and channels.go join the rest.
package core

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/tryst/tryst/internal/core/budget"
	"github.com/tryst/tryst/internal/core/buffer"
	"github.com/tryst/tryst/internal/core/callsite"
	"github.com/tryst/tryst/internal/core/check"
	"github.com/tryst/tryst/internal/core/clocksync"
	"github.com/tryst/tryst/internal/core/failure"
	"github.com/tryst/tryst/internal/core/planned"
	"github.com/tryst/tryst/internal/core/rounds"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/loopback"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

// A Network connects ranks, and owns the transports that do it.
type Network interface {
	transport.Connector
	// Closer is called once every link is closed, without the lock.
	io.Closer
}

// An Engine is one rank.
type Engine struct {
	sched sched.Scheduler

	// These never change.
	rank         int
	limits       budget.Limits
	memory       buffer.Memory
	log          *slog.Logger
	observedFrom int // It is the length of the shortest buffer whose calls are observed.

	// These are the ranks, and how they are reached.
	network Network
	sources []transport.Transport // Only those that have a link are polled.
	reader  transport.Reader      // A wildcard watches this one of them, shared memory for choice. It may be nil.
	peers   map[int]*peer
	named   []*peer // It has the same peers, in the order first named.
	world   *Comm
	comms   map[uint32]*Comm // The key is the first context.
	nextID  uint32
	phase   phase
	crashed bool
	closed  chan struct{}

	// This is the work that progress.go does.
	dirty     []*peer          // They have records to flush.
	busy      list.List[*peer] // They have records that wait for room, or bytes to move.
	fencing   []*peer
	transfers int // It counts the sendings and receivings.
	stager    stager
	stalls    stalls

	failures *failure.Detector
	clocks   *clocksync.Clocks
	planned  *planned.Rank
	checker  *check.Checker  // It is nil unless the ranks check each other.
	sites    *callsite.Table // It is nil unless the rank records a trace or follows a profile.

	forced    rendezvous.Protocol
	history   *selector.Table
	allocated buffer.Ledger
	totals    totals
	spare     spares
}

// A phase is how far the world's Close has got.
type phase uint8

const (
	running phase = iota
	closing       // Calls fail.
	parting       // The links are being ended.
	stopped       // None is left.
)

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

// New returns an engine that does nothing until Start. Links may be handed to it
// before that.
func New(config Config) *Engine {
	e := &Engine{
		rank: config.Rank, limits: budget.New(config.Size, config.Window, config.Envelopes), memory: config.Memory, log: config.Logger, forced: config.Forced,
		peers: map[int]*peer{}, comms: map[uint32]*Comm{}, closed: make(chan struct{}),
		history: new(selector.Table), allocated: buffer.Ledger{}, totals: totals{moved: map[string]uint64{}, devices: map[string]string{}},
	}
	e.failures = failure.New(e.rank, config.Size, port{e}, e.log)
	e.clocks = clocksync.New(e.rank, config.Epoch, config.OneHost, port{e})
	e.planned = planned.NewRank(plannedHost{e}, &e.sched, e.memory, e.clocks)
	e.spare.rounds.Memory, e.stager.limit = e.memory, cmp.Or(config.Staging, forcedStagingLimit)
	e.startObservers(config)
	e.world = e.newComm(config.Node)
	e.world.rank, e.world.members = e.rank, make([]member, config.Size)
	for r := range e.world.members {
		e.world.members[r].world = int32(r)
	}
	e.sched.Start(config.Machine, e, config.Contended)
	return e
}

// Host returns the engine as transports see it.
func (e *Engine) Host() transport.Host { return host{e.sched.Machine(), e} }

// Start takes over the network, connects to the neighbours that watch this rank,
// and returns the world. If it fails, the caller calls Abandon.
func (e *Engine) Start(ctx context.Context, network Network) (*Comm, error) {
	e.sched.Lock()
	defer e.unlock()
	e.network = network
	e.peer(e.rank).attach(new(loopback.Link))
	e.world.spread() // a faster rank may have revoked it already
	return e.world, e.meetNeighbours(ctx)
}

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
