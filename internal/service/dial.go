package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/inspect"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/rdma"
)

// busyPause is the wait before dialling a listener again that has had no time for the last attempt.
const busyPause = 10 * time.Millisecond

var errElsewhere = errors.New("the listener is on another host")

// A dialler is one call of Dial.
type dialler struct {
	hub      *hub
	settings settings.Settings
	key      handshake.Key

	offer         offer
	local, remote net.Addr // They are the ends of the latest TCP connection,
	unused        net.Conn // which is this, until it carries a proposal.
}

// Dial is engine.Dial.
func Dial(ctx context.Context, address string, s settings.Settings) (*core.Comm, error) {
	key, err := keyOf(s)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, s.PeerTimeout)
	defer cancel()
	d := &dialler{settings: s, key: key}
	comm, err := d.dial(limited, address)
	switch {
	case err == nil:
		return comm, nil
	case hasEnded(ctx):
		err = errs.Canceled(ctx.Err())
	case hasEnded(limited):
		err = fmt.Errorf("no answer within %v (%s): %w", s.PeerTimeout, settings.PeerTimeout, os.ErrDeadlineExceeded)
	case errors.Is(err, handshake.ErrStranger):
		err = errors.New("what listens there is not tryst")
	case handshake.Dropped(err):
		err = fmt.Errorf("the other end hung up; it has closed, or is not a listener of tryst's: %w", err)
	}
	return nil, fmt.Errorf("connect to %s: %w", address, err)
}

// hasEnded also knows of a deadline that package net has met before ctx's own timer has.
func hasEnded(ctx context.Context) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		<-ctx.Done()
	}
	return ctx.Err() != nil
}

func (d *dialler) dial(ctx context.Context, address string) (*core.Comm, error) {
	err := d.reachByTCP(ctx, address)
	if err != nil {
		return nil, err
	}
	defer d.dropUnused()
	d.hub, err = acquire()
	if err != nil {
		return nil, err
	}
	// A connection keeps the hub open, and after a failure there is a better error to report.
	defer d.hub.release() //nolint:errcheck
	if err := d.hub.admit(); err != nil {
		return nil, err
	}
	var failures, surprises []error
	for _, name := range d.settings.Transports {
		if !slices.Contains(d.offer.transports, name) {
			continue
		}
		comm, err := d.try(ctx, name)
		if err == nil && len(surprises) > 0 {
			d.hub.noticeFallback(name, errors.Join(surprises...))
		}
		// Once there has been a link, another transport would do no better.
		if err == nil || hasEnded(ctx) || errors.As(err, new(*errs.PeerError)) {
			return comm, err
		}
		failures = append(failures, fmt.Errorf("%s: %w", name, err))
		if !errors.Is(err, errElsewhere) && !errors.Is(err, handshake.ErrOtherUser) && !errors.Is(err, rdma.ErrNoDevice) {
			surprises = append(surprises, failures[len(failures)-1])
		}
	}
	if len(failures) == 0 {
		return nil, fmt.Errorf("the two ends have no transport in common: %s allows %s here, and the listener has %s",
			settings.Transport, strings.Join(d.settings.Transports, ","), inspect.Clean(strings.Join(d.offer.transports, ",")))
	}
	return nil, errors.Join(failures...)
}

// try makes the connection over one transport.
func (d *dialler) try(ctx context.Context, name string) (*core.Comm, error) {
	conn, err := d.socketFor(ctx, name)
	if err != nil {
		return nil, err
	}
	t, err := d.hub.transport(name, d.settings, rdma.Servers)
	if conn == d.unused && err != nil {
		return nil, err
	}
	if conn == d.unused {
		d.unused = nil
	}
	defer conn.Close()
	if err != nil {
		return nil, err
	}
	defer handshake.CloseWith(ctx, conn)()
	// A listener that has no room objects without waiting for the proposal, so its answer says more than this error.
	_ = proposal{name, d.local.String(), d.remote.String()}.write(conn)
	var objection string
	if err := readTexts(conn, &objection); err != nil {
		return nil, err
	}
	if objection != "" {
		return nil, fmt.Errorf("the listener refuses: %s", inspect.Clean(objection))
	}
	link, err := handshake.Join(conn, t, listenerRank)
	if err != nil {
		return nil, err
	}
	c := &Connection{hub: d.hub, rank: diallerRank, Local: d.local, Remote: d.remote}
	return c.start(ctx, d.settings, t, link)
}

// socketFor returns a socket on which a transport can be proposed.
func (d *dialler) socketFor(ctx context.Context, name string) (conn net.Conn, err error) {
	if name == "shm" {
		conn, err = d.reach(ctx, "unix", socketPrefix+d.offer.socket)
		if errors.Is(err, syscall.ECONNREFUSED) {
			err = errElsewhere
		}
		return conn, err
	}
	if d.unused == nil {
		err = d.reachByTCP(ctx, d.remote.String())
	}
	return d.unused, err
}

func (d *dialler) reachByTCP(ctx context.Context, address string) (err error) {
	d.unused, err = d.reach(ctx, "tcp", address)
	if err == nil {
		d.local, d.remote = d.unused.LocalAddr(), d.unused.RemoteAddr()
	}
	return err
}

// dropUnused resets the TCP connection, which leaves no port waiting out its time.
func (d *dialler) dropUnused() {
	if conn, ok := d.unused.(*net.TCPConn); ok {
		_ = conn.SetLinger(0)
		_ = conn.Close()
	}
}

// reach returns a socket on which the listener has proved the secret and made its offer.
func (d *dialler) reach(ctx context.Context, network, address string) (net.Conn, error) {
	socketDialer := handshake.Dialer(d.settings.PeerTimeout)
	socketDialer.Timeout = 0 // The context has the limit.
	for {
		conn, err := handshake.Dial(ctx, socketDialer, network, address)
		if err == nil {
			err = d.greet(ctx, conn)
			if err == nil {
				return conn, nil
			}
			_ = conn.Close()
		}
		// A Unix socket whose backlog is full gives EAGAIN.
		if ctx.Err() != nil || !errors.Is(err, handshake.ErrBusy) && !errors.Is(err, syscall.EAGAIN) {
			return nil, err
		}
		handshake.Pause(ctx, busyPause)
	}
}

func (d *dialler) greet(ctx context.Context, conn net.Conn) (err error) {
	defer handshake.CloseWith(ctx, conn)()
	if conn.RemoteAddr().Network() == "unix" {
		if _, err := handshake.OwnProcess(conn); err != nil {
			return err
		}
	}
	if err := d.key.Prove(conn); err != nil {
		return err
	}
	d.offer, err = readOffer(conn)
	return err
}

// noticeFallback warns once, since the same fault is likely to meet every connection.
func (h *hub) noticeFallback(using string, cause error) {
	h.fellBack.Do(func() { h.log.Warn("cannot connect over a better transport", "using", using, "error", cause) })
}
