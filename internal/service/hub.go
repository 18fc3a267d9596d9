// Package service is Listen and Dial. It stands where a job's start-up does: it finds the other
// process, makes a link, and gives that to the core.
//
// Each connection is a core.Job of two ranks. All of a process's connections run on one engine, with
// one set of transports (hub.go), which lives while any of them or any listener does. The two ends
// agree on a transport (meet.go), one from listen.go and the other from dial.go.
//
// It is a part of the engine; programs import package engine instead.
package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/inspect"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/sys/logqueue"
	"github.com/tryst/tryst/internal/sys/machine"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/rdma"
	"github.com/tryst/tryst/shm"
	"github.com/tryst/tryst/tcp"
)

const (
	// maxConnections bounds those of a process, accepted and dialled together.
	maxConnections = 1 << 16
	// maxTransports bounds the transports that differ in their settings, since each is polled.
	maxTransports = 64
)

// current is the process's hub, or nil while it has no listener and no connection.
var current struct {
	sync.Mutex
	hub *hub
}

// A hub is what the listeners and connections of a process share.
type hub struct {
	engine    *core.Engine
	memory    *arena.Arena
	log       *slog.Logger
	node      uint64
	inspector *inspect.Server
	fellBack  sync.Once
	users     int // The lock of current guards it.

	mu          sync.Mutex
	transports  map[transportKey]transport.Transport
	listeners   map[*Listener]bool
	connections map[*Connection]bool
	made        int // It counts the connections so far.
}

// acquire returns the hub, which stays open until release.
func acquire() (*hub, error) {
	current.Lock()
	defer current.Unlock()
	if current.hub == nil {
		h, err := newHub()
		if err != nil {
			return nil, err
		}
		current.hub = h
	}
	current.hub.users++
	return current.hub, nil
}

// retain is acquire for a caller that holds h already.
func (h *hub) retain() {
	current.Lock()
	defer current.Unlock()
	h.users++
}

func (h *hub) release() error {
	current.Lock()
	h.users--
	last := h.users == 0
	if last {
		current.hub = nil
	}
	current.Unlock()
	if !last {
		return nil
	}
	h.inspector.Close()
	return h.engine.Stop(h)
}

func newHub() (*hub, error) {
	m, err := machine.New()
	if err != nil {
		return nil, err
	}
	memory, err := arena.New()
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	log := slog.New(logqueue.New(slog.Default().Handler())).With("library", "tryst")
	h := &hub{
		engine: core.NewShared(m, memory, log), memory: memory, log: log, node: machine.Node(),
		transports: map[transportKey]transport.Transport{}, listeners: map[*Listener]bool{}, connections: map[*Connection]bool{},
	}
	h.inspector, err = inspect.Serve(context.Background(), loneRank{}, h.snapshot)
	if err != nil {
		log.Warn("tryst inspect cannot see this process's connections", "cause", err)
	}
	return h, nil
}

// Close closes the transports, for the engine.
func (h *hub) Close() (err error) {
	for _, t := range h.transports {
		err = errors.Join(err, t.Close())
	}
	return err
}

// A transportKey has the settings in which two users of a transport must agree.
type transportKey struct {
	name, settings string
	// Accepted and dialled RDMA links have separate transports, so that the keys which a process
	// gives to its servers mean nothing on the queue pairs of its clients.
	peers rdma.Peers
}

// transport opens a transport, unless one that suits is open.
func (h *hub) transport(name string, s settings.Settings, peers rdma.Peers) (t transport.Transport, err error) {
	key := transportKey{name: name}
	switch name {
	case "rdma":
		key.settings, key.peers = fmt.Sprint(s.PeerTimeout, s.RDMA), peers
	case "tcp":
		key.settings = s.PeerTimeout.String()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if open := h.transports[key]; open != nil {
		return open, nil
	}
	if len(h.transports) == maxTransports {
		return nil, fmt.Errorf("%w: a process's connections can have %d different settings of transports", errs.ErrLimit, maxTransports)
	}
	// A transport may watch the arena, which the engine is using.
	h.engine.Locked(func() {
		switch host := h.engine.Host(); name {
		case "shm":
			t, err = shm.Open(host, h.memory, maxConnections)
		case "rdma":
			config := rdma.NewConfig(s, h.memory)
			config.Peers = peers
			t, err = rdma.Open(host, config)
		default:
			t = tcp.Open(host, s.PeerTimeout)
		}
	})
	if err == nil {
		h.transports[key] = t
	}
	return t, err
}
