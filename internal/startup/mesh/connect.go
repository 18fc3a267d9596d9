package mesh

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/sys/shortage"
	"github.com/tryst/tryst/internal/transport"
)

// connect dials p until the pair is settled.
func (m *Mesh) connect(p *peer) {
	for failures := 0; p.unsettled.Err() == nil; failures++ {
		cause := m.attempt(p)
		if cause == nil {
			return
		}
		if atLimit(cause) {
			p.limited++
		} else {
			p.limited = 0
		}
		m.noteDelay(p, cause)
		handshake.Pause(p.unsettled, shortage.Backoff(failures))
	}
}

// attempt settles the pair, and tells the board if that is without a link. Or else it returns
// the cause of the delay.
func (m *Mesh) attempt(p *peer) error {
	if m.leads(p) {
		p.turn.Lock()
		defer p.turn.Unlock()
	}
	err := m.tryTransports(p)
	if d, ok := errors.AsType[delay](err); ok && p.unsettled.Err() == nil {
		return d.error
	}
	if !m.leads(p) {
		p.turn.Lock() // the peer's own attempt may be about to succeed
		defer p.turn.Unlock()
	}
	if p.unsettled.Err() == nil {
		m.settle(p, errGaveUp)
		m.config.Board.Unreachable(p.rank, fmt.Errorf("cannot connect: %w", err))
	}
	return nil
}

func (m *Mesh) tryTransports(p *peer) error {
	if !m.isPeer(p.rank) {
		return fmt.Errorf("%d is not another rank of this job", p.rank)
	}
	if len(m.config.Transports) == 0 {
		return errors.New("this rank has no transport")
	}
	text, err := m.config.Job.Card(p.unsettled, p.rank)
	if shortage.Is(err) {
		return delay{err}
	}
	if err != nil {
		return err
	}
	c, err := decodeCard(text)
	if err != nil {
		return err
	}
	var failures, surprises reasons
	var limit error    // of a transport that was passed over, but may yet have room
	refused := false   // over the last transport that both ranks have
	elsewhere := false // that transport reaches only this host
	silent := ""       // the network on which there is no use in waiting again
	for _, t := range m.config.Transports {
		if t.Network() == silent {
			continue
		}
		if err = m.tryTransport(p, c, t); err == nil && len(surprises) > 0 {
			m.noticeFallback(p, t, surprises)
		}
		if err == nil || p.unsettled.Err() != nil {
			return err
		}
		err = fmt.Errorf("%s: %w", t.Name(), err)
		if passes(err) {
			if !atLimit(err) || p.limited < limitAttempts {
				return delay{err}
			}
			limit = err
		}
		if failures = append(failures, err); errors.Is(err, errNotAllowed) {
			continue
		}
		if elsewhere = errors.Is(err, errElsewhere); !elsewhere {
			surprises = append(surprises, err)
		}
		if errors.Is(err, errSilent) {
			silent = t.Network()
		}
		refused = vacated(err) && silent == ""
	}
	switch {
	case refused && elsewhere && len(surprises) == 0 && !m.config.Job.OneHost():
		return unsharedError{}
	case refused && m.mayBeRejected(c):
		m.awaitCall(p)
		return blockedError{fmt.Errorf("%w (%w); unless it has exited, %s", transport.ErrNotListening, failures, m.firewallAdvice())}
	case refused:
		return fmt.Errorf("%w (%w)", transport.ErrNotListening, failures)
	case limit != nil && silent == "":
		return delay{limit}
	}
	return failures
}

// An unsharedError is a refusal when two ranks have only shm in common. Another host's
// rank cannot be told from one that has exited, so it counts as that.
type unsharedError struct{}

func (unsharedError) Error() string {
	return "shm cannot reach another host: unless the rank has exited, allow tcp or rdma on both ranks in " + settings.Transport
}

func (unsharedError) Unwrap() error { return transport.ErrNotListening }

// noticeFallback warns once for each transport, as one fault can part a rank from thousands.
func (m *Mesh) noticeFallback(p *peer, used transport.Transport, causes error) {
	level := slog.LevelWarn
	if _, again := m.noticed.Swap(used.Name(), true); again {
		level = slog.LevelDebug
	}
	m.config.Logger.Log(m.ctx, level, "cannot connect over a better transport", "peer", p.rank, "using", used.Name(), "error", causes)
}

func (m *Mesh) tryTransport(p *peer, c card, t transport.Transport) error {
	if !slices.Contains(c.Transports, t.Name()) {
		return fmt.Errorf("on rank %d: %w", p.rank, errNotAllowed)
	}
	err := m.propose(p, c, t)
	if !errors.As(err, new(joinError)) && !errors.Is(err, handshake.ErrAbandoned) || shortage.Is(err) {
		return err
	}
	// A failed Join leaves the stream in no state to carry its cause, which may be
	// the peer's. Proposing again gets it as an objection, or a refusal if the peer has left.
	again := m.propose(p, c, t)
	if errors.Is(err, handshake.ErrAbandoned) || errors.Is(again, errors.Unwrap(err)) {
		return again
	}
	return reasons{err, again}
}

// propose returns handshake.ErrAbandoned if the peer proves the secret and then hangs up. It was
// alive a moment ago, so only the next connection can tell an exit from a shortage.
func (m *Mesh) propose(p *peer, c card, t transport.Transport) error {
	var conn net.Conn
	var err error
	reach := func() { conn, err = m.reach(p.unsettled, c, t.Network()) }
	away := t.Network() == "tcp" && m.isElsewhere(c)
	if away {
		m.withoutTurn(p, reach)
	} else {
		reach()
	}
	if err != nil {
		return err
	}
	err = m.proposeOn(conn, p, t)
	if handshake.Dropped(err) {
		return handshake.ErrAbandoned
	}
	if err == nil && away {
		m.asking.Do(func() { m.work.Go(func() { m.askIfDiallable(c) }) })
	}
	return err
}

func (m *Mesh) proposeOn(conn net.Conn, p *peer, t transport.Transport) error {
	defer conn.Close()
	defer handshake.CloseWith(p.unsettled, conn)()
	silent := m.watchSilence(conn)
	_, err := conn.Write(handshake.AppendText(handshake.AppendInt(nil, m.config.Job.Rank()), t.Name()))
	if err == nil {
		err = m.pair(p, conn, t, false)
	}
	if silent() && err != nil {
		return m.silent(conn.RemoteAddr().String())
	}
	return err
}
