package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/rdma"
)

// maxPending bounds a listener's diallers that have proved the secret and have not been accepted.
const maxPending = 4096

var errListenerClosed = fmt.Errorf("the listener is closed: %w (%w)", net.ErrClosed, errs.ErrClosed)

// A Listener is engine.Listener.
type Listener struct {
	hub        *hub
	settings   settings.Settings
	address    net.Addr
	offer      offer
	transports map[string]transport.Transport

	pending chan struct{} // It has an element for each such dialler.
	ready   chan *core.Comm

	open    context.Context
	stop    context.CancelFunc
	serving sync.WaitGroup
	closing sync.Once
}

// Listen is engine.Listen.
func Listen(ctx context.Context, address string, s settings.Settings) (*Listener, error) {
	key, err := keyOf(s)
	if err != nil {
		return nil, err
	}
	socket, err := handshake.Listen(ctx, "tcp", address, s.PeerTimeout)
	if err != nil {
		return nil, err
	}
	h, err := acquire()
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	l := &Listener{
		hub: h, settings: s, address: socket.Addr(), transports: map[string]transport.Transport{},
		pending: make(chan struct{}, maxPending), ready: make(chan *core.Comm),
	}
	sockets, err := l.openTransports(ctx)
	if err != nil {
		return nil, errors.Join(err, socket.Close(), h.release())
	}
	l.open, l.stop = context.WithCancel(context.Background())
	for _, socket := range append(sockets, socket) {
		l.serving.Go(func() { key.Serve(l.open, socket, l.answer) })
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners[l] = true
	return l, nil
}

// openTransports opens the allowed transports that work here, of which one is enough. It returns the
// Unix socket, if one of them needs that.
func (l *Listener) openTransports(ctx context.Context) (sockets []net.Listener, err error) {
	var unusable []error
	for _, name := range l.settings.Transports {
		t, err := l.hub.transport(name, l.settings, rdma.Clients)
		if err == nil && t.Network() == "unix" {
			var socket net.Listener
			l.offer.socket = rand.Text()
			socket, err = handshake.Listen(ctx, "unix", socketPrefix+l.offer.socket, l.settings.PeerTimeout)
			if err == nil {
				sockets = append(sockets, socket)
			}
		}
		if err != nil {
			unusable = append(unusable, fmt.Errorf("%s: %w", name, err))
			continue
		}
		l.transports[name], l.offer.transports = t, append(l.offer.transports, name)
	}
	if len(l.transports) == 0 {
		return nil, fmt.Errorf("no transport that %s allows is usable: %w", settings.Transport, errors.Join(unusable...))
	}
	for _, reason := range unusable {
		if !errors.Is(reason, rdma.ErrNoDevice) {
			l.hub.log.Warn("listening without a transport", "reason", reason)
		}
	}
	return sockets, nil
}

// answer serves a dialler that has proved the secret, until it is accepted. Failure is the dialler's to report.
func (l *Listener) answer(conn net.Conn) {
	deadline := time.Now().Add(l.settings.PeerTimeout)
	if conn.SetDeadline(deadline) != nil || l.offer.write(conn) != nil {
		return
	}
	select {
	case l.pending <- struct{}{}:
		defer func() { <-l.pending }()
	default:
		// The dialler finds this in place of the answer to its proposal, which is not waited for.
		_ = writeTexts(conn, fmt.Sprintf("%d connections are waiting to be accepted already", maxPending))
		return
	}
	p, err := readProposal(conn)
	if err != nil {
		return
	}
	c, objection := l.consider(conn, p)
	if objection != nil {
		_ = writeTexts(conn, objection.Error())
		return
	}
	if writeTexts(conn, "") != nil {
		return
	}
	link, err := handshake.Join(conn, l.transports[p.transport], diallerRank)
	if err != nil {
		return
	}
	_ = conn.Close() // The link has its own descriptor.
	ctx, cancel := context.WithDeadline(l.open, deadline)
	comm, err := c.start(ctx, l.settings, l.transports[p.transport], link)
	cancel()
	if err != nil {
		return
	}
	select {
	case l.ready <- comm:
	case <-l.open.Done():
		_ = comm.Close(l.open) // It has sent nothing.
	}
}

// consider returns the connection that a proposal would make, or the objection to it.
func (l *Listener) consider(conn net.Conn, p proposal) (*Connection, error) {
	t := l.transports[p.transport]
	if t == nil || t.Network() != conn.LocalAddr().Network() {
		return nil, errors.New("that transport was not offered on this socket")
	}
	c := &Connection{hub: l.hub, rank: listenerRank, Local: conn.LocalAddr(), Remote: conn.RemoteAddr()}
	if t.Network() == "unix" {
		// Whoever shares our memory is trusted, and so is its word for the addresses.
		_, stranger := handshake.OwnProcess(conn)
		local, badLocal := netip.ParseAddrPort(p.listener)
		remote, badRemote := netip.ParseAddrPort(p.dialler)
		if err := cmp.Or(stranger, badLocal, badRemote); err != nil {
			return nil, err
		}
		c.Local, c.Remote = net.TCPAddrFromAddrPort(local), net.TCPAddrFromAddrPort(remote)
	}
	return c, l.hub.admit()
}

// Accept is engine.Listener.Accept.
func (l *Listener) Accept(ctx context.Context) (*core.Comm, error) {
	if l.open.Err() == nil && ctx.Err() == nil {
		select {
		case comm := <-l.ready:
			return comm, nil
		case <-l.open.Done():
		case <-ctx.Done():
		}
	}
	if l.open.Err() != nil {
		return nil, errListenerClosed
	}
	return nil, errs.Canceled(ctx.Err())
}

// Addr is engine.Listener.Addr.
func (l *Listener) Addr() net.Addr { return l.address }

// Close is engine.Listener.Close.
func (l *Listener) Close() (err error) {
	l.closing.Do(func() {
		l.stop()
		l.serving.Wait()
		l.hub.mu.Lock()
		delete(l.hub.listeners, l)
		l.hub.mu.Unlock()
		err = l.hub.release()
	})
	return err
}
