package mesh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/sys/keepalive"
	"github.com/tryst/tryst/internal/sys/shortage"
)

const (
	// maxDrops bounds the connections that may be closed on us for no known reason.
	maxDrops = 8
	// shortageGrace is how long the other addresses have to answer once a shortage has kept
	// one from being dialled. They may be dead ends that hold the very descriptor it needs.
	shortageGrace = time.Second
)

var (
	errElsewhere = fmt.Errorf("it is on another host, or has exited: %w", syscall.ECONNREFUSED)
	errNoAddress = blockedError{errors.New("it is on another host, and one of the two has no usable address; bring up an interface with one, and check " + settings.Interfaces)}
	errOtherRank = errors.New("another job or rank answers there")
)

// vacated reports whether a host has answered that the rank does not listen at an address.
// The port of a rank that has left is free for any program to take.
func vacated(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, errOtherRank) || errors.Is(err, handshake.ErrStranger)
}

// reach returns an authenticated connection to the owner of c.
func (m *Mesh) reach(ctx context.Context, c card, network string) (net.Conn, error) {
	if network == "unix" {
		conn, err := m.dialHere(ctx, c, network, c.socketName())
		if errors.Is(err, syscall.ECONNREFUSED) {
			err = errElsewhere
		}
		return conn, err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Once some host has refused, a missing route is no longer taken for an outage.
	unrefused, refused := context.WithCancel(ctx)
	defer refused()
	type result struct {
		host netip.Addr
		conn net.Conn
		err  error
	}
	results := make(chan result)
	targets := m.targets(c)
	if len(targets) == 0 {
		return nil, errNoAddress
	}
	for _, target := range targets {
		go func() {
			r := result{host: target.Addr()}
			if r.host.IsLoopback() {
				r.conn, r.err = m.dialHere(ctx, c, network, target.String())
			} else {
				r.conn, r.err = m.dialAway(ctx, unrefused, c, target)
			}
			results <- r
		}()
	}
	var first net.Conn
	var failures reasons
	var gone, lack error
	for range targets {
		switch r := <-results; {
		case r.err == nil && first == nil:
			first = r.conn
			m.proven.Store(r.host, true)
			cancel()
		case r.err == nil:
			_ = r.conn.Close()
		case shortage.Is(r.err):
			if lack == nil {
				lack = r.err
				defer time.AfterFunc(shortageGrace, cancel).Stop()
			}
		case vacated(r.err):
			// Only at an address where a rank has answered is the refusal surely its host's.
			if _, sure := m.proven.Load(r.host); sure {
				gone = r.err
				cancel()
			}
			refused()
			fallthrough
		default:
			failures = append(failures, r.err)
		}
	}
	switch {
	case first != nil:
		return first, nil
	case gone != nil:
		return nil, gone
	case lack != nil:
		return nil, lack // the address that was not tried may be the right one
	}
	return nil, failures
}

// dialHere authenticates at an address of this host, which cannot be silent: a timeout
// means that the backlog is full. (EAGAIN, by which a Unix socket says so, counts as one.)
func (m *Mesh) dialHere(ctx context.Context, c card, network, address string) (net.Conn, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		conn, err := m.dial(ctx, c, network, address)
		if !timedOut(err) || ctx.Err() != nil {
			return conn, err
		}
		handshake.Pause(ctx, pause)
	}
}

// dialAway authenticates at an address of another host, for as long as the peer may
// merely be stopped, or the network briefly down.
func (m *Mesh) dialAway(ctx, unrefused context.Context, c card, target netip.AddrPort) (net.Conn, error) {
	const periodsPerRound = 2 // one to dial, and one to knock
	quiet, ignored := 0, 0
	for {
		round := time.Now().Add(periodsPerRound * keepalive.Period(m.config.PeerTimeout))
		conn, err := m.dial(ctx, c, "tcp", target.String())
		if !timedOut(err) && !noRoute(err) || ctx.Err() != nil {
			return conn, err
		}
		answered, lack := m.knock(ctx, c, target.Addr())
		switch {
		case lack != nil:
			return nil, lack
		case answered:
			if quiet, ignored = 0, ignored+1; ignored == keepalive.Periods {
				m.config.Logger.Warn("a rank takes no connection, though its host answers; waiting, as it may be stopped", "address", target)
			}
			if timedOut(err) {
				continue
			}
		case errors.Is(err, errSilent):
			return nil, err
		}
		if handshake.Pause(unrefused, time.Until(round)); noRoute(err) && unrefused.Err() != nil {
			return nil, err
		}
		if quiet += periodsPerRound; quiet >= keepalive.Periods {
			return nil, blockedError{fmt.Errorf("%w (%w); unless its host is down, %s", m.silent(target.String()), errors.Unwrap(err), m.firewallAdvice())}
		}
	}
}

// dial connects and authenticates, again if the connection is dropped: the acceptor lost
// patience while one of us was stopped, or it is exiting, and then the next dial is refused.
func (m *Mesh) dial(ctx context.Context, c card, network, address string) (net.Conn, error) {
	for drops := 0; ; handshake.Pause(ctx, time.Millisecond<<drops) {
		began := time.Now()
		conn, err := m.open(ctx, network, address)
		if err == nil {
			if err = m.prove(ctx, c, conn); err == nil {
				return conn, nil
			}
		}
		if errors.Is(err, handshake.ErrBusy) {
			continue // it is there, and had no more time for us
		}
		if time.Since(began) < handshake.Patience {
			drops++
		}
		if !handshake.Dropped(err) || drops == maxDrops {
			return nil, err
		}
	}
}

// prove closes conn if it fails.
func (m *Mesh) prove(ctx context.Context, c card, conn net.Conn) error {
	silent := m.watchSilence(conn)
	stop := handshake.CloseWith(ctx, conn)
	err := m.key(c).Prove(conn)
	if !stop() {
		err = ctx.Err()
	}
	if silent() {
		return m.silent(conn.RemoteAddr().String())
	}
	if err == nil {
		return nil
	}
	_ = conn.Close()
	if errors.Is(err, handshake.ErrSecret) {
		err = errOtherRank
	}
	return fmt.Errorf("%v: %w", conn.RemoteAddr(), err)
}

// reasons is errors.Join on one line.
type reasons []error

func (r reasons) Error() string {
	texts := make([]string, len(r))
	for i, err := range r {
		texts[i] = err.Error()
	}
	return strings.Join(texts, "; ")
}

func (r reasons) Unwrap() []error { return r }

// open makes one attempt to connect, of one period.
func (m *Mesh) open(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: keepalive.Period(m.config.PeerTimeout), KeepAlive: -time.Second} // watchSilence sets it
	return handshake.Dial(ctx, &dialer, network, address)
}

func timedOut(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout() || errors.Is(err, errSilent)
}

// noRoute is how an outage looks when it is near.
func noRoute(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno == syscall.ENETUNREACH || errno == syscall.EHOSTUNREACH || errno == syscall.ENETDOWN || errno == syscall.EHOSTDOWN
}
