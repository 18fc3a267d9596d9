package core

import (
	"errors"

	"github.com/tryst/tryst/internal/wire"
)

// When a link between two living ranks fails, each reports the other's death, and the ranks
// that still reach them know better. An agreement needs one view, or a rank would wait for
// a vote that has gone to another. So whoever has a link to the accused passes the report on
// to it, and one end at least resigns: from then on every agreement treats it as dead.
// Its messages go on as before.
//
// A Died record's Seq is one more than the rank that saw the link fail, or else hearsay.
// A rank resigns by reporting its own death.
const hearsay = 0

type accusations struct {
	resigned bool
	cutOff   []int // ranks that cannot be reached, of which no other rank has been told
}

var errLeftOut = errors.New("the other ranks have taken this one for dead")

// accuse tells p of a report of its death. A second report settles the matter.
func (p *peer) accuse(witness uint64) {
	switch p.reports++; p.reports {
	case 1:
		p.post(&wire.Control{Kind: wire.Died, Offset: p.rank, Seq: witness})
	case 2:
		p.post(&wire.Control{Kind: wire.Died, Offset: p.rank, Seq: hearsay})
	}
}

// onAccused spares the lower end of a link, unless some rank has believed the higher.
func (e *Engine) onAccused(witness uint64) {
	if other := int(witness) - 1; other > e.rank {
		e.hearOfDeath(other, e.rank, hearsay)
	} else {
		e.resign()
	}
}

func (e *Engine) resign() {
	if e.resigned || e.closing {
		return
	}
	e.log.Warn("this rank has been reported dead, and takes no further part in agreements")
	e.resigned = true
	for _, p := range e.named {
		p.tellResigned()
	}
	for _, c := range inOrder(e.comms) {
		c.abandonAgreements()
	}
}

func (p *peer) tellResigned() {
	if e := p.engine; e.resigned && p.state == greeted && p.rank != e.rank {
		p.post(&wire.Control{Kind: wire.Died, Offset: e.rank})
	}
}

func (p *peer) onResigned() {
	p.resigned = true
	for _, c := range inOrder(p.engine.comms) {
		c.regroup()
	}
}

// reportCutOff spreads what mattered only to this rank until it entered an agreement.
func (c *Comm) reportCutOff() {
	e := c.engine
	for _, rank := range e.cutOff {
		if _, isMember := c.rankOf(rank); isMember && e.dead[rank] == nil {
			e.announceDeath(rank, e.peers[rank].departure)
		}
	}
}
