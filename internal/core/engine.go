// Package core is the engine without its types: requests, peers, credits and the
// progress loop. It takes its transports as arguments.
//
// One lock guards everything. A message goes from calls.go through send.go and
// post.go to a link, and from a link through dispatch.go and arrive.go to the
// receive that recv.go posted. A long one takes a rendezvous on the way
// (sending.go, receiving.go, mover.go). Whoever waits drives all this (wait.go,
// progress.go), and background.go steps in when nobody does.
//
// It is a part of the engine; programs import package engine instead.
package core

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/tryst/tryst/internal/core/callsite"
	"github.com/tryst/tryst/internal/core/check"
	"github.com/tryst/tryst/internal/core/clocksync"
	"github.com/tryst/tryst/internal/core/failure"
	"github.com/tryst/tryst/internal/core/planned"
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
	rank, size   int
	node         uint64
	observedFrom int
	memory       Memory
	log          *slog.Logger
	closed       chan struct{}
	limits

	sched sched.Scheduler

	forced  rendezvous.Protocol
	network Network
	sources []transport.Transport // those with a link
	self    loopback.Link
	peers   map[int]*peer
	named   []*peer // the same, in the order first named
	world   *Comm
	comms   map[uint32]*Comm // by first context
	nextID  uint32
	closing bool
	parting bool // Close has begun to end the links
	crashed bool
	stopped bool

	dirty     []*peer          // have records to flush
	busy      list.List[*peer] // have a backlog or bytes to move
	transfers int              // live sendings and receivings

	fencing  []*peer
	devices  map[string]string
	failures *failure.Detector
	stager   stager
	stallState

	sent  [rendezvous.NumProtocols]uint64
	moved map[string]uint64

	spareOps        list.Pool[op]
	spareSendings   list.Pool[sending]
	spareReceivings list.Pool[receiving]
	spareMessages   list.Pool[message]
	spareBuffers    bufferPool
	spareScratch    []byte

	// Scratch space for records, which would escape to the heap through a Link.
	envelope [wire.EnvelopeSize]byte
	piece    [wire.PieceSize]byte
	control  [wire.MaxControlSize]byte

	checker   *check.Checker
	sites     *callsite.Table
	clocks    *clocksync.Clocks
	planned   *planned.Rank
	allocated map[uintptr]bool // the program's blocks; the others in memory are the engine's own
	history   selector.Table   // last, as its size would part the fields above
}

// New returns an engine that does nothing until Start. Links may be handed to it
// before that.
func New(config Config) *Engine {
	e := &Engine{
		rank: config.Rank, size: config.Size, node: config.Node, limits: newLimits(config), forced: config.Forced,
		memory: config.Memory, log: config.Logger,
		closed: make(chan struct{}),
		peers:  map[int]*peer{}, comms: map[uint32]*Comm{}, moved: map[string]uint64{}, allocated: map[uintptr]bool{},
	}
	e.startObservers(config)
	e.clocks = clocksync.New(e.rank, config.Epoch, config.OneHost, port{e})
	e.failures = failure.New(e.rank, e.size, port{e}, e.log)
	e.planned = planned.NewRank(plannedHost{e}, &e.sched, e.memory, e.clocks)
	e.world = e.newComm()
	e.world.rank, e.world.members = e.rank, make([]member, e.size)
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
	e.peer(e.rank).attach(&e.self)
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
