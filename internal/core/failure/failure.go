// Package failure works out which ranks are dead, and spreads that (overlay.go). It is a state
// machine with no I/O: events come in as method calls, and actions leave through a Port.
//
// A link that ends without Goodbye is a death, and every rank hears of it. Of exits they hear only
// that there are some. So a rank that no longer listens is only suspected: it has exited, unless a
// report of its death comes within a grace period.
package failure

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"syscall"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

const (
	// exitGrace is that period once some rank has exited.
	exitGrace = 250 * time.Millisecond
	// deathGrace is the period until then, when the report is late or every witness has died too.
	deathGrace = 2 * time.Second
)

// A Port is the engine, as a Detector sees it. Ranks are those of the world.
type Port interface {
	Now() time.Duration
	// Connect begins to make a link to rank, unless that has been done.
	Connect(rank int)
	// Linked reports whether rank has a link that is not yet fenced.
	Linked(rank int) bool
	// Post sends a record to a rank that is linked.
	Post(rank int, record *wire.Control)
	// Suspect says that rank cannot be reached, for a reason that is not known yet.
	Suspect(rank int)
	// Depart fails all that depends on rank, which cannot reach our memory, and then calls Gone.
	Depart(rank int, how *errs.Departure)
	// Exclude says that rank, which may be this one, takes no further part in agreements.
	Exclude(rank int)
}

// A Detector is one rank's view of the others.
type Detector struct {
	rank, size int
	port       Port
	log        *slog.Logger
	active     bool // It is between Start and Close.
	closed     bool

	members  map[int]*member
	greeted  []*member // In the order of their Hellos.
	suspects []*member // The oldest first.
	deaths   []int     // In the order learned.
	exits    bool      // Some rank has left by Close; to say which would flood the end of every job.
	cutOff   []*member // They cannot be reached, and no other rank has been told.
}

// A member is what is known of one rank.
type member struct {
	rank     int
	met      bool // It has said Hello.
	lost     bool // It is suspected, or gone.
	gone     bool
	excluded bool
	reports  int // The reports of its death that it has been told of.

	cause        error // Why it is suspected or cut off.
	missingSince time.Duration
	death        *errs.Departure // It is nil unless the rank is in deaths.
	witnessed    bool            // This rank saw that death.

	neighbour  bool // It hears the news from us, and has been told this much of it:
	toldExits  bool
	toldDeaths int
}

// New returns the Detector of a rank in a job of a size.
func New(rank, size int, port Port, log *slog.Logger) *Detector {
	return &Detector{rank: rank, size: size, port: port, log: log, members: map[int]*member{}}
}

func (d *Detector) member(rank int) *member {
	if d.members[rank] == nil {
		d.members[rank] = &member{rank: rank}
	}
	return d.members[rank]
}

// Close makes d silent, since the links that end from now on say nothing of their ranks.
func (d *Detector) Close() { d.active, d.closed = false, true }

// Death returns how rank has died, or nil if it is not known to have.
func (d *Detector) Death(rank int) *errs.Departure {
	if m := d.members[rank]; m != nil {
		return m.death
	}
	return nil
}

// Deaths returns the ranks that have died, in the order learned.
func (d *Detector) Deaths() []int { return d.deaths }

// Met reports whether rank has ever said Hello.
func (d *Detector) Met(rank int) bool { return d.member(rank).met }

// Suspects reports whether a later Tick may have something to decide.
func (d *Detector) Suspects() bool { return len(d.suspects) > 0 }

// Greeted is the event that rank has said Hello.
func (d *Detector) Greeted(rank int) {
	m := d.member(rank)
	m.met, d.greeted = true, append(d.greeted, m)
	d.tellExcluded(m)
	d.tellNews(m)
}

// LinkLost is the event that the link to rank, over a transport, has ended without Goodbye and is fenced.
func (d *Detector) LinkLost(rank int, via string, cause error) {
	switch m := d.member(rank); {
	case !m.met && m.reports == 0:
		d.suspect(m, cause)
	case errors.Is(cause, io.EOF) || errors.Is(cause, syscall.ECONNRESET) || errors.Is(cause, syscall.EPIPE):
		// A planned channel's receiver would take a wrapped io.EOF for a clean end.
		d.witness(m, fmt.Errorf("its process ended without Close, or it cut the %s link", via))
	default:
		d.witness(m, fmt.Errorf("lost the %s link: %w", via, cause))
	}
}

// Unreachable is the event that no link to rank can be made.
func (d *Detector) Unreachable(rank int, cause error) {
	switch m := d.member(rank); {
	case errors.Is(cause, transport.ErrNotListening):
		d.suspect(m, cause)
	case m.neighbour:
		d.witness(m, cause) // Those that would have seen it die may have died with it.
	default:
		d.log.Warn("a rank cannot be reached", "peer", rank, "cause", cause)
		m.cause, d.cutOff = cause, append(d.cutOff, m)
		d.port.Depart(rank, &errs.Departure{Cause: cause})
	}
}

// Gone is the event that the engine has finished with rank, however it went.
func (d *Detector) Gone(rank int) {
	m := d.member(rank)
	m.lost, m.gone = true, true
	d.mendOverlay()
}

func (d *Detector) suspect(m *member, cause error) {
	m.lost, m.cause, m.missingSince = true, cause, d.port.Now()
	d.suspects = append(d.suspects, m)
	d.port.Suspect(m.rank)
	d.mendOverlay()
}

// Tick decides about the suspects whose grace period is over.
func (d *Detector) Tick() {
	grace := deathGrace
	if d.exits {
		grace = exitGrace
	}
	for len(d.suspects) > 0 && (d.suspects[0].gone || d.port.Now() >= d.suspects[0].missingSince+grace) {
		m := d.suspects[0]
		d.suspects = d.suspects[1:]
		switch {
		case m.gone:
		case !d.exits && len(d.deaths) > 0 && !d.SelfExcluded(): // If we are excluded, the peer may be alive and refusing us.
			d.witness(m, m.cause)
		default:
			d.port.Depart(m.rank, &errs.Departure{Exited: true, Cause: m.cause})
		}
	}
}

// witness acts on a death that this rank has seen. Only witnesses log one, or every rank would.
func (d *Detector) witness(m *member, cause error) {
	if !d.closed {
		d.log.Warn("a rank has died", "peer", m.rank, "cause", cause)
	}
	how := &errs.Departure{Cause: cause, Dropped: d.closed}
	d.announce(m, how, true)
	d.port.Depart(m.rank, how)
}
