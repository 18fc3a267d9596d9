package engine

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tryst/tryst/internal/boot"
	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/mesh"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/rdma"
	"github.com/tryst/tryst/shm"
	"github.com/tryst/tryst/tcp"
)

// Init joins this process to its job and returns the world, the communicator of all
// ranks. It waits for the others to start; ctx covers only that.
func Init(ctx context.Context, options ...Option) (*Comm, error) {
	var overrides []settings.Override
	for _, o := range options {
		if o != (Option{}) {
			overrides = append(overrides, o.override)
		}
	}
	s, err := settings.Load(os.Environ(), overrides...)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if os.Getenv("PMI_FD") != "" {
		shm.AllowLauncher()
	}
	job, err := boot.Join(ctx, s)
	if err != nil {
		return nil, err
	}
	e, err := core.New(job.Rank(), job.Size(), s.Protocol)
	if err != nil {
		return nil, errors.Join(err, job.Close())
	}
	n := &network{job: job}
	if err := n.open(ctx, e, s); err != nil {
		return nil, errors.Join(err, e.Abandon(n))
	}
	world, err := e.Start(ctx, n)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("connect to the other ranks: %w", err), e.Abandon(n))
	}
	return (*Comm)(world), nil
}

// A network is all that connects a rank to its job.
type network struct {
	job        boot.Job
	transports []transport.Transport
	mesh       *mesh.Mesh
}

// open opens the allowed transports that work here, of which one is enough.
func (n *network) open(ctx context.Context, e *core.Engine, s settings.Settings) (err error) {
	var unusable error
	for _, name := range s.Transports {
		if t, err := openTransport(name, e, n.job.Size(), s); err != nil {
			unusable = errors.Join(unusable, fmt.Errorf("%s: %w", name, err))
		} else {
			n.transports = append(n.transports, t)
		}
	}
	if len(n.transports) == 0 {
		return fmt.Errorf("no transport that %s allows is usable: %w", settings.Transport, unusable)
	}
	n.mesh, err = mesh.Open(ctx, mesh.Config{Job: n.job, Transports: n.transports, PeerTimeout: s.PeerTimeout, Board: e})
	return err
}

func openTransport(name string, e *core.Engine, ranks int, s settings.Settings) (transport.Transport, error) {
	switch name {
	case "shm":
		return shm.Open(e.Host(), e.Arena(), ranks)
	case "rdma":
		return rdma.Open(e.Host())
	}
	return tcp.Open(e.Host(), s.PeerTimeout), nil
}

func (n *network) Connect(rank int) { n.mesh.Connect(rank) }

func (n *network) Close() (err error) {
	if n.mesh != nil {
		err = n.mesh.Close()
	}
	for _, t := range n.transports {
		err = errors.Join(err, t.Close())
	}
	return errors.Join(err, n.job.Close())
}
