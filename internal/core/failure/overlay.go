package failure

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
// neighbour of the dead rank sees. It has fewer than 2 log₂ n links at each rank. A new neighbour
// is told of all earlier deaths. A rank that has its own link to a rank that is reported dead waits
// for that link to end, so that it loses no message that had arrived.
//
// Revocations, and word that collectives are broken, spread in the same way over an overlay of
// their communicator's members. They also go straight to each member that has named the rank,
// so that such a member hears of them before it sees the rank leave.

// reach is how many ranks are tried for a far neighbour. With no bound, every link into
// a run of dead ranks would land on the first rank after it.
const reach = 3

// FindNeighbours offers take the candidates for each neighbour of rank, until it accepts one.
func FindNeighbours(rank, size int, take func(candidate int, nearest bool) bool) {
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

// Start returns the rank's first neighbours, which the caller connects.
func (d *Detector) Start() (neighbours []int) {
	d.active = true
	FindNeighbours(d.rank, d.size, func(rank int, _ bool) bool {
		m := d.member(rank)
		m.neighbour, neighbours = true, append(neighbours, rank)
		d.tellNews(m)
		return true
	})
	return neighbours
}

// mendOverlay replaces the neighbours that have gone. Far ones that have merely exited
// are not, or the last ranks of a job would spend its end connecting.
func (d *Detector) mendOverlay() {
	if !d.active {
		return
	}
	FindNeighbours(d.rank, d.size, func(rank int, nearest bool) bool {
		m := d.member(rank)
		if m.death != nil || m.lost {
			return m.death == nil && !nearest
		}
		m.neighbour = true
		d.port.Connect(rank)
		d.tellNews(m)
		return true
	})
}

// tellNews brings a neighbour up to date.
func (d *Detector) tellNews(m *member) {
	if !m.neighbour || !m.met || d.closed {
		return
	}
	if d.exits && !m.toldExits {
		m.toldExits = true
		d.port.Post(m.rank, &wire.Control{Kind: wire.Exits})
	}
	for ; m.toldDeaths < len(d.deaths); m.toldDeaths++ {
		dead, witness := d.members[d.deaths[m.toldDeaths]], secondHand
		if dead.witnessed {
			witness = d.rank
		}
		d.report(m, dead.rank, witness)
	}
}

func (d *Detector) spreadNews() {
	for _, m := range d.greeted {
		d.tellNews(m)
	}
}

// announce records a death, and spreads it. After Close the end of a link proves none, but a report
// still does: the engine may yet name that rank, and must then find it gone.
func (d *Detector) announce(dead *member, how *errs.Departure, witnessed bool) {
	if !d.closed || !witnessed {
		d.deaths, dead.death, dead.witnessed = append(d.deaths, dead.rank), how, witnessed
		d.spreadNews()
	}
}

// Exited is the event that some rank has said Goodbye, or that a peer has heard of one.
func (d *Detector) Exited() {
	if !d.exits {
		d.exits = true
		d.spreadNews()
	}
}

// secondHand is the witness in the report of a death that its sender has not seen.
const secondHand = -1

// report tells a rank that another has died, and who saw it. A rank that reports its own death has excluded itself.
func (d *Detector) report(to *member, dead, witness int) {
	d.port.Post(to.rank, &wire.Control{Kind: wire.Died, Offset: dead, Seq: uint64(witness + 1)})
}

// Reported is the event that a rank has sent a Died record.
func (d *Detector) Reported(from int, record *wire.Control) error {
	switch dead, witness := record.Offset, int(record.Seq)-1; {
	case dead >= d.size || record.Seq > uint64(d.size):
		return errs.ErrMalformed
	case dead == d.rank:
		d.reportedDead(witness)
	case dead == from:
		d.member(from).excluded = true
		d.port.Exclude(from)
	default:
		d.hearOfDeath(d.member(dead), from, witness)
	}
	return nil
}

// hearOfDeath takes another rank's word for a death, unless our own link will show it.
func (d *Detector) hearOfDeath(m *member, teller, witness int) {
	switch {
	case m.death != nil:
	case m.met || d.port.Linked(m.rank):
		d.forwardReport(m, witness)
	default:
		how := &errs.Departure{Cause: fmt.Errorf("rank %d of the world reports its death", teller)}
		d.announce(m, how, false)
		d.port.Depart(m.rank, how)
	}
}
