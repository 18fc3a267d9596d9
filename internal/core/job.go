package core

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/tryst/tryst/internal/core/budget"
	"github.com/tryst/tryst/internal/core/buffer"
	"github.com/tryst/tryst/internal/core/check"
	"github.com/tryst/tryst/internal/core/clocksync"
	"github.com/tryst/tryst/internal/core/failure"
	"github.com/tryst/tryst/internal/core/planned"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/loopback"
	"github.com/tryst/tryst/rendezvous"
)

// A Network connects the ranks of a job. That of a rank with an engine of its own also owns the transports.
type Network interface {
	transport.Connector
	// Closer is called once every link is closed, without the lock.
	io.Closer
}

// A Job is a world, as one of its ranks knows it. Ranks and contexts in a peer's records are looked up
// only here, so no peer can reach into another job of the same engine.
type Job struct {
	*Engine
	rank         int
	forced       rendezvous.Protocol
	observedFrom int // It is the length of the shortest buffer whose calls are observed.

	network      Network
	peers        map[int]*peer
	inOrder      []*peer // It has the same peers, in the order first named.
	world        *Comm
	comms        map[uint32]*Comm // The key is the first context.
	nextID       uint32
	phase        phase
	closingSince time.Duration
	crashed      bool
	closed       chan struct{}

	failures *failure.Detector
	clocks   *clocksync.Clocks
	planned  *planned.Rank
	checker  *check.Checker // It is nil unless the ranks check each other.

	timer       list.Node[*Job] // It is in Engine.timed.
	stalled     int             // It counts the peers that are,
	collectives int             // and this the pending collectives that do not block.
	allocated   *buffer.Ledger
	totals      totals
}

// A phase is how far the world's Close has got.
type phase uint8

const (
	running phase = iota
	closing       // Calls fail.
	parting       // The links are being ended.
	stopped       // None is left.
)

// New returns the job of a rank, on an engine that ends with it. It does nothing until Start, but
// links may be handed to it before that.
func New(config Config) *Job {
	return newEngine(config, budget.New(config.Size, config.Window, config.Envelopes), nil).NewJob(config)
}

// NewJob adds a job to e. Of config it takes the rank, the size, the node, the protocol and the checking.
func (e *Engine) NewJob(config Config) *Job {
	e.sched.Lock()
	defer e.unlock()
	j := &Job{
		Engine: e, rank: config.Rank, forced: config.Forced, peers: map[int]*peer{}, comms: map[uint32]*Comm{}, closed: make(chan struct{}),
		allocated: buffer.NewLedger(e.memory), totals: totals{moved: map[string]uint64{}, devices: map[string]string{}},
	}
	j.timer.Value = j
	deaths := e.log
	if e.pool != nil {
		deaths = slog.New(slog.DiscardHandler) // Clients come and go, and their calls' errors say how.
	}
	j.failures = failure.New(j.rank, config.Size, port{j}, deaths)
	j.clocks = clocksync.New(j.rank, config.Epoch, config.OneHost, port{j})
	j.planned = planned.NewRank(plannedHost{e}, &e.sched, j.allocated, j.clocks, &e.plannedTransfers)
	j.startObservers(config)
	j.world = j.newComm(config.Node)
	j.world.rank, j.world.members = j.rank, make([]member, config.Size)
	for r := range j.world.members {
		j.world.members[r].world = int32(r)
	}
	return j
}

// Start takes over the network, connects to the neighbours that watch this rank,
// and returns the world. If it fails, the caller calls Abandon.
func (j *Job) Start(ctx context.Context, network Network) (*Comm, error) {
	j.sched.Lock()
	defer j.unlock()
	j.network = network
	j.peer(j.rank).attach(new(loopback.Link))
	j.world.spread() // a faster rank may have revoked it already
	return j.world, j.meetNeighbours(ctx)
}

// Network returns the one that c's job was started with.
func (c *Comm) Network() Network { return c.job.network }
