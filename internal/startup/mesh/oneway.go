package mesh

// A firewall may let a host dial others, and admit no connection to it. A rank there cannot
// be told when another wants a link, so it makes all of them in advance:
//
//  1. Having made its first link to another host, a rank asks that peer to dial it back.
//  2. If the peer cannot, the rank connects to every rank of the other hosts, and tells
//     those of its own host to do the same.
//
// Meanwhile a rank whose own dialling leads nowhere stays ready to be dialled.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/sys/shortage"
)

// These requests stand where a proposal has the name of a transport.
const (
	dialBack = "?dial back"
	dialOut  = "?dial out"
)

// undiallable answers dialBack. Anything else, a hang-up too, changes nothing.
const undiallable = "undiallable"

const (
	// dialBackPatience outlasts the loss of one SYN.
	dialBackPatience = 2 * time.Second
	// callPatience is how long a rank whose dialling was refused waits to be dialled. The
	// higher rank of a starting pair begins after a second.
	callPatience = 4 * time.Second
)

// ErrBlocked within the error of Unreachable says that the network may be to blame, and not the rank.
var ErrBlocked = errors.New("the network does not reach it")

type blockedError struct{ error }

func (e blockedError) Unwrap() []error { return []error{e.error, ErrBlocked} }

func (m *Mesh) firewallAdvice() string {
	if ports := m.config.Ports; !ports.IsZero() {
		return fmt.Sprintf("a firewall is in the way: have it admit TCP ports %v, which are those of %s", ports, settings.Ports)
	}
	return "a firewall is in the way: give the ports that it admits in " + settings.Ports + ", or as in --ports 7000-7100"
}

// mayBeRejected reports whether a refusal may come from a firewall, since no rank has answered on c's host.
func (m *Mesh) mayBeRejected(c card) bool {
	if !m.isElsewhere(c) || !m.needs("tcp") || c.Port == 0 {
		return false
	}
	for _, target := range m.targets(c) {
		if _, proven := m.proven.Load(target.Addr()); proven {
			return false
		}
	}
	return true
}

// withoutTurn lets p's own dialling be answered during wait. It is called within attempt.
func (m *Mesh) withoutTurn(p *peer, wait func()) {
	if m.leads(p) {
		p.turn.Unlock()
		defer p.turn.Lock()
	}
	wait()
}

func (m *Mesh) awaitCall(p *peer) {
	m.withoutTurn(p, func() { handshake.Pause(p.unsettled, min(callPatience, m.config.PeerTimeout)) })
}

// request returns the answer of c's owner, which is empty if there is none.
func (m *Mesh) request(c card, what string) string {
	conn, err := m.reach(m.ctx, c, "tcp")
	if err != nil {
		return ""
	}
	defer conn.Close()
	defer handshake.CloseWith(m.ctx, conn)()
	if _, err := conn.Write(handshake.AppendText(handshake.AppendInt(nil, m.config.Job.Rank()), what)); err != nil {
		return ""
	}
	answer, _ := handshake.ReadText(conn)
	return answer
}

// answerRequest reports whether what is a request.
func (m *Mesh) answerRequest(conn net.Conn, rank int, what string) bool {
	switch what {
	case dialBack:
		if c, err := m.cardOf(rank); err == nil && !m.mayDial(c) {
			_, _ = conn.Write(handshake.AppendText(nil, undiallable))
		}
	case dialOut:
		m.diallingOut.Do(func() { m.work.Go(func() { m.dialOtherHosts() }) })
	default:
		return false
	}
	return true
}

func (m *Mesh) cardOf(rank int) (card, error) {
	text, err := m.config.Job.Card(m.ctx, rank)
	if err != nil {
		return card{}, err
	}
	return decodeCard(text)
}

// mayDial is false only if no connection to c's port opens. The kernel completes one even
// for a rank that is stopped or busy.
func (m *Mesh) mayDial(c card) (may bool) {
	ctx, cancel := context.WithTimeout(m.ctx, min(dialBackPatience, m.config.PeerTimeout/3))
	defer cancel()
	targets := m.targets(c)
	errs := make(chan error)
	for _, target := range targets {
		go func() {
			conn, err := handshake.Dial(ctx, new(net.Dialer), "tcp", target.String())
			if err == nil {
				m.proven.Store(target.Addr(), true)
				_ = conn.Close()
			}
			errs <- err
		}()
	}
	for range targets {
		if err := <-errs; err == nil || shortage.Is(err) {
			may = true
			cancel()
		}
	}
	return may || m.ctx.Err() != nil
}

func (m *Mesh) askIfDiallable(c card) {
	if m.request(c, dialBack) != undiallable {
		return
	}
	m.diallingOut.Do(func() {
		m.config.Logger.Debug("other hosts cannot dial this rank, so it connects to all of their ranks")
		for _, neighbour := range m.dialOtherHosts() {
			m.work.Go(func() { m.request(neighbour, dialOut) })
		}
	})
}

// dialOtherHosts returns the cards of the other ranks on this host that listen for TCP.
func (m *Mesh) dialOtherHosts() (here []card) {
	for rank := range m.config.Job.Size() {
		if !m.isPeer(rank) || m.ctx.Err() != nil {
			continue
		}
		if c, err := m.cardOf(rank); err != nil || m.isElsewhere(c) {
			m.Connect(rank)
		} else {
			here = append(here, c)
		}
	}
	return slices.DeleteFunc(here, func(c card) bool { return c.Port == 0 })
}
