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
// through its own dialling, so it wins when both dial. Only while it waits for another
// host does it let go, since that host may admit no connection (oneway.go).
//
// A rank whose Join fails hangs up, and gives the cause as its objection to the next proposal:
// to every later one too, unless the cause is a shortage.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/sys/shortage"
	"github.com/tryst/tryst/internal/transport"
)

var (
	errLinked     = errors.New("the ranks are connected already")
	errGaveUp     = errors.New("it has already failed to connect the other way")
	errNotAllowed = errors.New("unavailable, or left out of " + settings.Transport)
)

// A joinError ends a connection on which both had agreed to join.
type joinError struct{ error }

func (e joinError) Unwrap() error { return e.error }

// answer serves an authenticated connection. Failure is the dialler's to report.
func (m *Mesh) answer(conn net.Conn) {
	defer m.watchSilence(conn)()
	rank, err := handshake.ReadInt(conn)
	if err != nil || !m.isPeer(rank) {
		return
	}
	name, err := handshake.ReadText(conn)
	if err == nil && m.answerRequest(conn, rank, name) {
		return
	}
	i := slices.Index(m.card.Transports, name)
	if err != nil || i < 0 || m.config.Transports[i].Network() != conn.LocalAddr().Network() {
		return
	}
	p := m.peer(rank)
	if m.leads(p) {
		p.turn.Lock()
		defer p.turn.Unlock()
	}
	err = m.pair(p, conn, m.config.Transports[i], true)
	if shortage.Is(err) {
		m.noteShortage(err)
	}
}

// pair makes a link from conn, if neither rank objects. The lower rank calls it
// with its turn taken.
func (m *Mesh) pair(p *peer, conn net.Conn, t transport.Transport, answering bool) (err error) {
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
	} else if answering && p.unsaid != nil {
		mine, p.unsaid = m.encodeShortage(p.unsaid), nil
	}
	if _, err = conn.Write(handshake.AppendText(nil, mine)); err != nil {
		return err
	}
	if m.leads(p) {
		if theirs, err = handshake.ReadText(conn); err != nil {
			return err
		}
	}
	if mine != "" || theirs != "" {
		return objections(p.rank, objection, theirs)
	}

	link, err := handshake.Join(conn, t, p.rank)
	if err != nil {
		switch {
		case !passes(err):
			p.failures[t.Name()] = err
		case answering && shortage.Is(err):
			p.unsaid = err
		}
		return joinError{err}
	}
	if err := m.ctx.Err(); err != nil {
		link.Close()
		return err
	}
	m.settle(p, errLinked)
	_ = conn.Close() // starting the link may need its descriptor, or its place in epoll
	m.handOver(p.rank, t, link)
	return nil
}

// objections leaves out the peer's shortage if this rank's objection will outlast it.
func objections(rank int, mine error, theirs string) error {
	lack, short := decodeShortage(theirs)
	switch {
	case theirs == "" || short && mine != nil:
		return mine
	case short:
		return lack
	}
	remote := fmt.Errorf("on rank %d: %s", rank, theirs)
	if mine == nil {
		return remote
	}
	return reasons{mine, remote}
}
