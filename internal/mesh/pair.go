package mesh

// After the handshake, a connection goes:
//
//	dialler:      its rank, and the transport that it proposes
//	lower rank:   its objection, or an empty text
//	higher rank:  likewise
//	both:         Transport.Join, then the confirmation
//
// A rank speaks only once it has its turn for that peer, and keeps the turn until
// the outcome is known, so a pair works on one connection at a time. The lower
// rank always takes its turn first, which rules out deadlock, and holds it all
// through its own dialling, so it wins when both dial.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/tryst/tryst/internal/handshake"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/transport"
)

// confirmation is long enough not to be mistaken for the remains of a failed Join.
const confirmation = "tryst:joined"

var (
	errLinked     = errors.New("the ranks are connected already")
	errGaveUp     = errors.New("it has already failed to connect the other way")
	errNotAllowed = errors.New("unavailable, or left out of " + settings.Transport)
	errAbandoned  = errors.New("the other end gave up")
)

type peer struct {
	rank int
	// unsettled ends once the board has been told of the peer, or the mesh closes.
	unsettled context.Context
	settle    context.CancelCauseFunc
	dialled   bool // guarded by Mesh.mu

	// turn is held only across I/O that Close interrupts.
	turn     sync.Mutex
	failures map[string]error // of joining, by transport
}

// connect dials p, and tells the board if no link comes of it.
func (m *Mesh) connect(p *peer) {
	var err error
	if m.leads(p) {
		p.turn.Lock()
		err = m.tryTransports(p)
	} else {
		err = m.tryTransports(p)
		p.turn.Lock() // the peer's own attempt may be about to succeed
	}
	defer p.turn.Unlock()
	if p.unsettled.Err() == nil {
		m.settle(p, errGaveUp)
		m.config.Board.Unreachable(p.rank, fmt.Errorf("cannot connect: %w", err))
	}
}

func (m *Mesh) leads(p *peer) bool { return m.config.Job.Rank() < p.rank }

func (m *Mesh) isPeer(rank int) bool {
	return rank >= 0 && rank < m.config.Job.Size() && rank != m.config.Job.Rank()
}

func (m *Mesh) tryTransports(p *peer) error {
	if !m.isPeer(p.rank) {
		return fmt.Errorf("%d is not another rank of this job", p.rank)
	}
	if len(m.config.Transports) == 0 {
		return errors.New("this rank has no transport")
	}
	text, err := m.config.Job.Card(p.unsettled, p.rank)
	if err != nil {
		return err
	}
	c, err := decodeCard(text)
	if err != nil {
		return err
	}
	var failures, surprises reasons
	refused := false // over the last transport that both ranks have
	silent := ""     // the network on which there is no use in waiting again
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
		if failures = append(failures, err); errors.Is(err, errNotAllowed) {
			continue
		}
		if !errors.Is(err, errElsewhere) {
			surprises = append(surprises, err)
		}
		if errors.Is(err, errSilent) {
			silent = t.Network()
		}
		refused = errors.Is(err, syscall.ECONNREFUSED) && silent == ""
	}
	if refused {
		return fmt.Errorf("%w (%w)", transport.ErrNotListening, failures)
	}
	return failures
}

// noticeFallback warns once for each transport, as one fault can part a rank from thousands.
func (m *Mesh) noticeFallback(p *peer, used transport.Transport, causes error) {
	level := slog.LevelWarn
	if _, again := m.noticed.Swap(used.Name(), true); again {
		level = slog.LevelDebug
	}
	m.config.Logger.Log(m.ctx, level, "cannot connect over a better transport", "peer", p.rank, "using", used.Name(), "error", causes)
}

// A joinError ends a connection on which both had agreed to join.
type joinError struct{ error }

func (e joinError) Unwrap() error { return e.error }

func (m *Mesh) tryTransport(p *peer, c card, t transport.Transport) error {
	if !slices.Contains(c.Transports, t.Name()) {
		return fmt.Errorf("on rank %d: %w", p.rank, errNotAllowed)
	}
	err := m.propose(p, c, t)
	if !errors.As(err, new(joinError)) {
		return err
	}
	// A failed Join leaves the stream in no state to carry its cause, which may be
	// the peer's. Proposing again gets it as an objection.
	again := m.propose(p, c, t)
	if cause := errors.Unwrap(err); errors.Is(cause, errAbandoned) || errors.Is(again, cause) {
		return again
	}
	return reasons{err, again}
}

// propose dials once more if the peer hangs up without an answer. It does that as it
// exits, which only the refusal of the next connection tells from a fault.
func (m *Mesh) propose(p *peer, c card, t transport.Transport) error {
	for again := false; ; again = true {
		conn, err := m.reach(p.unsettled, c, t.Network())
		if err != nil {
			return err
		}
		if err = m.proposeOn(conn, p, t); again || !handshake.Dropped(err) {
			return err
		}
	}
}

func (m *Mesh) proposeOn(conn net.Conn, p *peer, t transport.Transport) error {
	defer conn.Close()
	defer handshake.CloseWith(p.unsettled, conn)()
	silent := m.watchSilence(conn)
	_, err := conn.Write(handshake.AppendText(handshake.AppendInt(nil, m.config.Job.Rank()), t.Name()))
	if err == nil {
		err = m.pair(p, conn, t)
	}
	if silent() && err != nil {
		return m.silent(conn.RemoteAddr().String())
	}
	return err
}

// answer serves an authenticated connection. Failure is the dialler's to report.
func (m *Mesh) answer(conn net.Conn) {
	defer m.watchSilence(conn)()
	rank, err := handshake.ReadInt(conn)
	if err != nil || !m.isPeer(rank) {
		return
	}
	name, err := handshake.ReadText(conn)
	i := slices.Index(m.card.Transports, name)
	if err != nil || i < 0 || m.config.Transports[i].Network() != conn.LocalAddr().Network() {
		return
	}
	p := m.peer(rank)
	if m.leads(p) {
		p.turn.Lock()
		defer p.turn.Unlock()
	}
	_ = m.pair(p, conn, m.config.Transports[i])
}

// pair makes a link from conn, if neither rank objects. The lower rank calls it
// with its turn taken.
func (m *Mesh) pair(p *peer, conn net.Conn, t transport.Transport) (err error) {
	var theirs string
	if !m.leads(p) {
		if theirs, err = handshake.ReadText(conn); err != nil {
			return err
		}
		p.turn.Lock()
		defer p.turn.Unlock()
	}
	objection := context.Cause(p.unsettled)
	if objection == nil {
		objection = p.failures[t.Name()]
	}
	if err := m.ctx.Err(); err != nil {
		return err // an objection would pass for a fault: see propose
	}
	mine := ""
	if objection != nil {
		mine = objection.Error()
	}
	if _, err = conn.Write(handshake.AppendText(nil, mine)); err != nil {
		return err
	}
	if m.leads(p) {
		if theirs, err = handshake.ReadText(conn); err != nil {
			return err
		}
	}
	if objection != nil || theirs != "" {
		return objections(p.rank, objection, theirs)
	}

	link, err := join(conn, t, p.rank)
	if err != nil {
		p.failures[t.Name()] = err
		return joinError{err}
	}
	if err := m.ctx.Err(); err != nil {
		link.Close()
		return err
	}
	m.settle(p, errLinked)
	m.config.Board.Connected(p.rank, t, link)
	return nil
}

// objections leaves out a side that failed only because the other did.
func objections(rank int, mine error, theirs string) error {
	if theirs == "" || theirs == errAbandoned.Error() && mine != nil {
		return mine
	}
	remote := fmt.Errorf("on rank %d: %s", rank, theirs)
	if mine == nil || errors.Is(mine, errAbandoned) {
		return remote
	}
	return reasons{mine, remote}
}

// join returns a link only if the peer has one too.
func join(conn net.Conn, t transport.Transport, rank int) (transport.Link, error) {
	link, err := t.Join(conn, rank)
	if err == nil {
		if err = confirm(conn); err == nil {
			return link, nil
		}
		link.Close()
	}
	// Closing would not reach the peer while a duplicate of the socket is open.
	if socket, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = socket.CloseWrite()
	}
	if handshake.Dropped(err) {
		err = errAbandoned
	}
	return nil, err
}

// confirm reads no further than it must: what follows belongs to the link.
func confirm(conn net.Conn) error {
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, confirmation); err != nil {
		return err
	}
	got := make([]byte, len(confirmation))
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if string(got) != confirmation {
		return errAbandoned
	}
	return nil
}
