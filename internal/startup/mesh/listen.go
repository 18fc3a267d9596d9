package mesh

import (
	"context"
	"fmt"
	"net"
	"slices"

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
	m.closedPort, m.card.ClosedPort, err = holdClosedPort()
	return err
}

func (m *Mesh) listenOn(ctx context.Context, network string) (net.Listener, error) {
	if network == "unix" {
		return handshake.Listen(ctx, network, m.card.socketName(), m.config.PeerTimeout)
	}
	address := ":0"
	if len(m.card.Hosts) == 0 {
		address = net.JoinHostPort(loopback.String(), "0")
	}
	listener, err := handshake.Listen(ctx, network, address, m.config.PeerTimeout)
	if err == nil {
		m.card.Port = listener.Addr().(*net.TCPAddr).AddrPort().Port()
	}
	return listener, err
}

func names(transports []transport.Transport) (names []string) {
	for _, t := range transports {
		names = append(names, t.Name())
	}
	return names
}
