package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/inspect"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/startup/mesh"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/sys/logqueue"
	"github.com/tryst/tryst/internal/sys/machine"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/rdma"
	"github.com/tryst/tryst/shm"
	"github.com/tryst/tryst/tcp"
)

// Init joins this process to its job and returns the world, the communicator of all
// ranks. It waits for the others to start; ctx covers only that. Close the world before
// the process exits, as [Run] does, or the others take it for dead and "tryst run" fails the job.
//
// Settings come from the TRYST_ variables of the environment, and then from options. A
// wrong value, or an unknown variable, gives [ErrInvalid].
func Init(ctx context.Context, options ...Option) (*Comm, error) {
	s, err := loadSettings(options)
	if err != nil {
		return nil, err
	}
	tuned, err := prepareTuning(s)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	job, err := boot.Join(ctx, s)
	if err != nil {
		return nil, err
	}
	if job.Size() > 1 {
		shm.AllowLauncher(boot.LauncherProcess())
	}
	root, rootPorts := boot.RootOf(job)
	job = boot.Watched(job)
	m, err := machine.New()
	if err != nil {
		return nil, errors.Join(err, job.Close())
	}
	memory, err := arena.New()
	if err != nil {
		return nil, errors.Join(err, m.Close(), job.Close())
	}
	e := core.New(core.Config{
		Rank: job.Rank(), Size: job.Size(), Node: machine.Node(), Forced: s.Protocol, Check: s.Check,
		Logger: slog.New(logqueue.New(slog.Default().Handler())).With("library", "tryst", "rank", job.Rank()), Machine: m, Memory: memory,
		Record: s.Trace != "", Profile: tuned.Entries, Epoch: m.Epoch(), OneHost: job.OneHost(),
	})
	if job.Rank() == 0 {
		noticeForeign(e.Host().Logger(), tuned, job.Size())
	}
	n := &network{job: job, root: root, rootPorts: rootPorts, memory: memory, board: &board{Job: e}}
	if err := n.open(ctx, e, s); err != nil {
		return nil, errors.Join(err, e.Abandon(n))
	}
	world, err := e.Start(ctx, n)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("connect to the other ranks: %w", err), e.Abandon(n))
	}
	n.board.started()
	if s.Trace != "" {
		if n.stopTrace, err = record(ctx, e, job, s.Trace); err != nil {
			return nil, errors.Join(err, e.Abandon(n))
		}
	}
	return (*Comm)(world), nil
}

// A network is all that connects a rank to its job.
type network struct {
	job        boot.Job
	root       string
	rootPorts  settings.PortRange
	board      *board
	memory     *arena.Arena
	transports []transport.Transport
	mesh       *mesh.Mesh
	inspector  *inspect.Server
	stopTrace  func()
}

// open opens the allowed transports that work here, of which one is enough.
func (n *network) open(ctx context.Context, e *core.Job, s settings.Settings) (err error) {
	var unusable []error
	for _, name := range s.Transports {
		if t, err := n.openTransport(name, e.Host(), s); err != nil {
			unusable = append(unusable, fmt.Errorf("%s: %w", name, err))
		} else {
			n.transports = append(n.transports, t)
		}
	}
	if len(n.transports) == 0 {
		return fmt.Errorf("no transport that %s allows is usable: %w", settings.Transport, errors.Join(unusable...))
	}
	for _, reason := range unusable {
		if !errors.Is(reason, rdma.ErrNoDevice) {
			e.Host().Logger().Warn("going on without a transport", "reason", reason)
		}
	}
	n.mesh, err = mesh.Open(ctx, mesh.Config{
		Job: n.job, Transports: n.transports, PeerTimeout: s.PeerTimeout, Interfaces: s.Interfaces,
		Ports: s.Ports, Reserved: n.rootPorts, Logger: e.Host().Logger(), Board: n.board,
	})
	if err != nil {
		return err
	}
	if n.inspector, err = inspect.Serve(ctx, n.job, e.Snapshot); err != nil {
		e.Host().Logger().Warn("tryst inspect cannot see this rank", "cause", err)
	}
	return nil
}

func (n *network) openTransport(name string, host transport.Host, s settings.Settings) (transport.Transport, error) {
	switch name {
	case "shm":
		return shm.Open(host, n.memory, n.job.Size())
	case "rdma":
		config := rdma.NewConfig(s, n.memory)
		config.Rank, config.Secret, config.Root = n.job.Rank(), n.job.Secret(), n.root
		return rdma.Open(host, config)
	case "tcp":
		return tcp.Open(host, s.PeerTimeout), nil
	}
	return nil, errors.New("the engine has no such transport")
}

func (n *network) Connect(rank int) { n.mesh.Connect(rank) }

func (n *network) Leaving(dead []int) { boot.NoteLeaving(n.job, dead) }

func (n *network) Close() (err error) {
	if n.stopTrace != nil {
		n.stopTrace()
	}
	n.inspector.Close()
	if n.mesh != nil {
		err = n.mesh.Close()
	}
	for _, t := range n.transports {
		err = errors.Join(err, t.Close())
	}
	return errors.Join(err, n.job.Close())
}
