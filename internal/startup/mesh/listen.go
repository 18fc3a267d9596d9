package mesh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"syscall"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/sys/shortage"
	"github.com/tryst/tryst/internal/transport"
)

// listen fills in the card, and leaves out the transports that it cannot listen for
// if others can take their place. A shortage may pass, so it is no reason to leave one out
// for good. listen returns what it has opened even with an error.
func (m *Mesh) listen(ctx context.Context) (listeners []net.Listener, err error) {
	if m.needs("tcp") {
		if err := m.chooseAddresses(); err != nil {
			return nil, err
		}
	}
	for _, network := range []string{"unix", "tcp"} {
		if !m.needs(network) {
			continue
		}
		listener, err := m.listenOn(ctx, network)
		if err == nil {
			listeners = append(listeners, listener)
			continue
		}
		rest := slices.DeleteFunc(slices.Clone(m.config.Transports), func(t transport.Transport) bool { return t.Network() == network })
		if len(rest) == 0 || shortage.Is(err) || network == "tcp" && !m.config.Job.OneHost() {
			return listeners, fmt.Errorf("listening for other ranks: %w", err)
		}
		m.config.Transports = rest
		m.config.Logger.Warn("cannot listen for every transport; using the rest", "using", names(rest), "error", err)
	}
	m.card.Transports = names(m.config.Transports)
	return listeners, nil
}

func (m *Mesh) needs(network string) bool {
	return m.config.Job.Size() > 1 &&
		slices.ContainsFunc(m.config.Transports, func(t transport.Transport) bool { return t.Network() == network })
}

// chooseAddresses checks the interfaces that were named even if no other host needs them.
func (m *Mesh) chooseAddresses() error {
	if m.config.Job.OneHost() && len(m.config.Interfaces) == 0 {
		return nil
	}
	addresses, err := hostAddresses()
	if err != nil {
		return err
	}
	hosts, err := publishable(addresses, m.config.Interfaces)
	if err != nil || m.config.Job.OneHost() {
		return err
	}
	for _, a := range addresses {
		m.own = append(m.own, a.ip)
	}
	m.card.Hosts = hosts
	m.card.LinkLocal, m.zones = linkLocal(addresses, m.config.Interfaces)
	if ports := m.config.Ports; !ports.IsZero() {
		// Ranks fill the range from its start, so its end is the likeliest to stay closed.
		m.card.ClosedPort = uint16(ports.Last)
		return nil
	}
	m.closedPort, m.card.ClosedPort, err = avoiding(m.config.Reserved, holdClosedPort)
	return err
}

func (m *Mesh) listenOn(ctx context.Context, network string) (listener net.Listener, err error) {
	if network == "unix" {
		return handshake.Listen(ctx, network, m.card.socketName(), m.config.PeerTimeout)
	}
	host := ""
	if len(m.card.Hosts)+len(m.card.LinkLocal) == 0 {
		host = loopback.String()
	}
	listenAt := func(port int) (net.Listener, uint16, error) {
		listener, err := handshake.Listen(ctx, network, net.JoinHostPort(host, strconv.Itoa(port)), m.config.PeerTimeout)
		if err != nil {
			return nil, 0, err
		}
		return listener, listener.Addr().(*net.TCPAddr).AddrPort().Port(), nil
	}
	ports := m.config.Ports
	if ports.IsZero() {
		listener, m.card.Port, err = avoiding(m.config.Reserved, func() (net.Listener, uint16, error) { return listenAt(0) })
		return listener, err
	}
	for port := ports.First; port <= ports.Last; port++ {
		if m.config.Reserved.Contains(port) {
			continue
		}
		if listener, m.card.Port, err = listenAt(port); !errors.Is(err, syscall.EADDRINUSE) {
			return listener, err
		}
	}
	return nil, fmt.Errorf("%w %v: it needs one for each rank of a host, and one for a root in it", errRangeFull, ports)
}

var errRangeFull = errors.New("no port is free in " + settings.Ports)

// avoiding calls open until the kernel picks a port that is not reserved. It holds
// the others meanwhile, so that none is picked twice.
func avoiding[S io.Closer](reserved settings.PortRange, open func() (S, uint16, error)) (S, uint16, error) {
	socket, port, err := open()
	if err != nil || !reserved.Contains(int(port)) {
		return socket, port, err
	}
	defer socket.Close()
	return avoiding(reserved, open)
}

func names(transports []transport.Transport) (names []string) {
	for _, t := range transports {
		names = append(names, t.Name())
	}
	return names
}
