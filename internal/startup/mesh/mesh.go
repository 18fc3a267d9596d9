// Package mesh makes the one link between a pair of ranks, when either first
// needs it.
//
// Open listens and publishes a card (listen.go, card.go). Connect reads the peer's card and
// tries each transport in turn (connect.go): it reaches the peer over the kind of socket
// that the transport needs (dial.go), and the two agree on it and join (pair.go). If either rank
// is short of descriptors, ports or memory, the pair waits and tries again (shortage.go).
// A rank that other hosts cannot dial finds that out, and dials them (oneway.go).
//
// It is a part of the engine; programs import package engine instead.
package mesh

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/sys/shortage"
	"github.com/tryst/tryst/internal/transport"
)

// Config is what a Mesh works with. It closes none of it.
type Config struct {
	Job         boot.Job
	Transports  []transport.Transport // best first
	PeerTimeout time.Duration
	Interfaces  []string           // names and networks; empty: all
	Ports       settings.PortRange // to listen on; zero: any
	Reserved    settings.PortRange // never to listen on
	Logger      *slog.Logger
	Board       Board
}

// A Board learns how attempts to connect end. Its methods are called from any goroutine.
type Board interface {
	// Connected hands over the one link to rank, whichever side dialled. An error is a
	// shortage: the board has not taken the link, and will be offered it again.
	Connected(rank int, via transport.Transport, link transport.Link) error
	// Unreachable reports that a Connect has failed for good.
	Unreachable(rank int, err error)
	// Short reports that a shortage of this rank's own has lasted. The attempts go on.
	Short(err error)
}

// A Mesh is one rank's transport.Connector.
type Mesh struct {
	config     Config
	card       card
	own        []netip.Addr // all of this host's, published or not
	zones      []string     // the interfaces through which a link-local address may be dialled
	listeners  []net.Listener
	closedPort *os.File

	proven  sync.Map // has each netip.Addr at which a rank has answered
	noticed sync.Map // has the name of each transport that a warning has named as a fallback

	asking, diallingOut sync.Once // see oneway.go

	ownSpell, peerSpell shortage.Spell

	ctx  context.Context // ends with Close
	stop context.CancelFunc
	work sync.WaitGroup

	mu       sync.Mutex    // never held while calling out; also orders work.Go before work.Wait
	peers    map[int]*peer // unsettled
	outcomes map[int]error // of the rest: errLinked or errGaveUp
}

// Open listens and exchanges cards; ctx covers only that. The board may hear of
// links before Open returns.
func Open(ctx context.Context, config Config) (*Mesh, error) {
	if config.PeerTimeout <= 0 {
		config.PeerTimeout = settings.DefaultPeerTimeout
	}
	if config.Logger == nil {
		config.Logger = slog.Default()
	}
	m := &Mesh{config: config, card: card{ID: rand.Text(), Stack: networkStack()}, peers: map[int]*peer{}, outcomes: map[int]error{}}
	var err error
	m.listeners, err = m.listen(ctx)
	if err == nil {
		err = config.Job.Exchange(ctx, m.card.encode())
	} else {
		err = shortage.Explain(config.Job.Rank(), err)
	}
	if err != nil {
		m.stopListening()
		_ = m.closedPort.Close()
		return nil, err
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	for _, listener := range m.listeners {
		m.work.Go(func() { m.key(m.card).Serve(m.ctx, handshake.ReportShortages(listener, m.noteShortage), m.answer) })
	}
	return m, nil
}

// key is what a connection to the owner of c must prove.
func (m *Mesh) key(c card) handshake.Key {
	return handshake.Key{Secret: m.config.Job.Secret(), Listener: c.ID}
}

// Connect implements transport.Connector. The board hears of each rank once at most.
func (m *Mesh) Connect(rank int) {
	p := m.peer(rank)
	m.mu.Lock()
	defer m.mu.Unlock()
	if !p.dialled && p.unsettled.Err() == nil {
		p.dialled = true
		m.work.Go(func() { m.connect(p) })
	}
}

func (m *Mesh) peer(rank int) *peer {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peers[rank]
	if p == nil {
		p = &peer{rank: rank, failures: map[string]error{}}
		p.unsettled, p.settle = context.WithCancelCause(m.ctx)
		if outcome := m.outcomes[rank]; outcome != nil {
			p.settle(outcome) // it can only object, so it need not share a turn
		} else {
			m.peers[rank] = p
		}
	}
	return p
}

// settle keeps no more of p than its outcome, as a rank may have thousands of peers.
func (m *Mesh) settle(p *peer, outcome error) {
	p.settle(outcome)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.outcomes[p.rank] = outcome
	delete(m.peers, p.rank)
}

// Close abandons the attempts under way and leaves finished links alone. It
// waits for calls to the board, so the caller must not hold the board's lock.
func (m *Mesh) Close() error {
	m.stopListening() // first, so that a dialler who is cut off is refused when it asks why
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.work.Wait()
	_ = m.closedPort.Close() // there may be none
	return nil
}

func (m *Mesh) stopListening() {
	for _, listener := range m.listeners {
		_ = listener.Close()
	}
}

type peer struct {
	rank int
	// unsettled ends once the board has been told of the peer, or the mesh closes.
	unsettled context.Context
	settle    context.CancelCauseFunc
	dialled   bool // guarded by Mesh.mu
	limited   int  // attempts in a row that have ended at a transport's limit; only connect uses it

	// turn is held only across I/O that Close interrupts.
	turn     sync.Mutex
	failures map[string]error // of joining, by transport; only those that will not pass
	unsaid   error            // the shortage that failed the peer's last proposal, until the peer is told
}

func (m *Mesh) leads(p *peer) bool { return m.config.Job.Rank() < p.rank }

func (m *Mesh) isPeer(rank int) bool {
	return rank >= 0 && rank < m.config.Job.Size() && rank != m.config.Job.Rank()
}
