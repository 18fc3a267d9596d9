package service

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/transport"
)

// The ranks of a connection.
const (
	listenerRank = 0
	diallerRank  = 1
)

// A Connection is the core.Network of one.
type Connection struct {
	// Local and Remote are the ends of the TCP connection on which the two processes met.
	Local, Remote net.Addr

	hub    *hub
	job    *core.Job
	rank   int
	number int
}

// Connect implements core.Network. The one link is there from the start, and is never made again.
func (c *Connection) Connect(int) {}

// Close implements core.Network.
func (c *Connection) Close() error {
	c.hub.mu.Lock()
	delete(c.hub.connections, c)
	c.hub.mu.Unlock()
	return c.hub.release()
}

// admit fails if the process has no room for another connection. Those that are still meeting do not count.
func (h *hub) admit() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.connections) >= maxConnections {
		return fmt.Errorf("%w: a process can have %d connections", errs.ErrLimit, maxConnections)
	}
	return nil
}

// start takes over the link, and returns c's communicator once the other end has greeted it.
func (c *Connection) start(ctx context.Context, s settings.Settings, via transport.Transport, link transport.Link) (*core.Comm, error) {
	h := c.hub
	h.retain()
	c.job = h.engine.NewJob(core.Config{Rank: c.rank, Size: 2, Node: h.node, Forced: s.Protocol, Check: s.Check})
	h.mu.Lock()
	h.made++
	c.number, h.connections[c] = h.made, true
	h.mu.Unlock()

	if err := c.job.Connected(1-c.rank, via, link); err != nil {
		link.Close()
		return nil, errors.Join(err, c.job.Abandon(c))
	}
	comm, err := c.job.Start(ctx, c)
	if err != nil {
		return nil, errors.Join(err, c.job.Abandon(c))
	}
	return comm, nil
}
