package core

import (
	"fmt"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
)

// News spreads over an overlay in which a rank's neighbours are the ranks a power of two
// away. Whoever hears something new tells all of its neighbours. A neighbour that has gone
// is replaced by a rank just past it, and the two nearest ones by the nearest living ranks
// however far, so the survivors always form a ring.
//
// The world's overlay is connected from the start and carries deaths, which some
// neighbour of the dead rank sees. Each communicator has one too, for its own notices
// (notice.go), which is connected when there is one.

// reach is how many ranks are tried for a far neighbour. With no bound, every link into
// a run of dead ranks would land on the first rank after it.
const reach = 3

// findNeighbours offers take the candidates for each neighbour of rank, until it accepts one.
func findNeighbours(rank, size int, take func(candidate int, nearest bool) bool) {
	for distance := 1; distance < size; distance *= 2 {
		end := min(distance+reach, size)
		if distance == 1 {
			end = size
		}
		for _, direction := range [...]int{1, size - 1} {
			for d := distance; d < end; d++ {
				if take((rank+direction*d)%size, distance == 1) {
					break
				}
			}
		}
	}
}

// news is what the world's overlay carries.
type news struct {
	deaths []int // in the order learned
	dead   map[int]*errs.Departure
	exits  bool // some rank has left by Close; to say which would flood the end of every job
}

// mendOverlay replaces the neighbours that have gone. Far ones that have merely exited
// are not, or the last ranks of a job would spend its end connecting.
func (e *Engine) mendOverlay() {
	if e.closing || e.network == nil {
		return
	}
	findNeighbours(e.rank, e.size, func(rank int, nearest bool) bool {
		if e.dead[rank] != nil {
			return false
		}
		p := e.peer(rank)
		if p.state >= suspect {
			return !nearest
		}
		p.neighbour = true
		p.connect()
		p.tellNews()
		return true
	})
}

// tellNews brings a neighbour up to date.
func (p *peer) tellNews() {
	e := p.engine
	if !p.neighbour || p.state != greeted || e.closing {
		return
	}
	if e.exits && !p.toldExits {
		p.toldExits = true
		p.post(&wire.Control{Kind: wire.Exits})
	}
	for ; p.toldDeaths < len(e.deaths); p.toldDeaths++ {
		report := wire.Control{Kind: wire.Died, Offset: e.deaths[p.toldDeaths], Seq: hearsay}
		if e.dead[report.Offset].Witnessed {
			report.Seq = uint64(e.rank) + 1
		}
		p.post(&report)
	}
}

func (e *Engine) spreadNews() {
	for _, p := range e.named {
		p.tellNews()
	}
}

func (e *Engine) onExits() {
	if !e.exits {
		e.exits = true
		e.spreadNews()
	}
}

func (p *peer) onDied(report *wire.Control) error {
	switch e := p.engine; {
	case report.Offset >= e.size || report.Seq > uint64(e.size):
		return errs.ErrMalformed
	case report.Offset == e.rank:
		e.onAccused(report.Seq)
	case report.Offset == p.rank:
		p.onResigned()
	default:
		e.hearOfDeath(report.Offset, p.rank, report.Seq)
	}
	return nil
}

// hearOfDeath takes another rank's word for a death, unless a link will show it.
func (e *Engine) hearOfDeath(rank, teller int, witness uint64) {
	switch p := e.peers[rank]; {
	case e.dead[rank] != nil:
	case p != nil && (p.met || p.up() || p.state == fencing):
		p.accuse(witness)
	default:
		e.died(rank, &errs.Departure{Cause: fmt.Errorf("rank %d of the world reports its death", teller)})
	}
}

// sawDie is died for a witness. Only witnesses give a notice, or every rank would.
func (e *Engine) sawDie(rank int, cause error) {
	if !e.closing {
		e.log.Warn("a rank has died", "peer", rank, "cause", cause)
	}
	e.died(rank, &errs.Departure{Cause: cause, Witnessed: true, Dropped: e.closing})
}

func (e *Engine) announceDeath(rank int, how *errs.Departure) {
	if !e.closing {
		e.deaths, e.dead[rank] = append(e.deaths, rank), how
		e.spreadNews()
	}
}

// died passes on the death of a rank that cannot reach our memory, and acts on it.
func (e *Engine) died(rank int, how *errs.Departure) {
	e.announceDeath(rank, how)
	switch p := e.peers[rank]; {
	case p == nil:
	case p.state == gone:
		p.departure = how // it had only been found missing
	default:
		p.depart(how)
		return
	}
	e.forget(rank, how)
}
