package core

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
)

// A link that ends without Goodbye is a death, and every rank hears of it (overlay.go). Of
// exits they hear only that there are some. So a rank that no longer listens has exited,
// unless word of its death comes within exitGrace. If there have been no exits, the word
// is late or every witness has died too, and the wait is longer.
const (
	exitGrace  = 250 * time.Millisecond
	deathGrace = 2 * time.Second
)

var (
	saidGoodbye = &errs.Departure{Exited: true, Cause: errors.New("it closed the world")}
	leftComm    = &errs.Departure{Exited: true, Cause: errors.New("it closed the communicator")}
)

type membershipState struct {
	fencing  []*peer
	suspects []*peer
	devices  map[string]string // of the transports in use
	news
	accusations
}

// Down implements transport.Receiver. The rest waits until the link is fenced.
func (p *peer) Down(err error) {
	if p.up() {
		p.state, p.fastPath, p.trouble = fencing, nil, err
		p.engine.fencing = append(p.engine.fencing, p)
	}
}

// reap deals with the peers that can no longer reach our memory.
func (e *Engine) reap() (worked bool) {
	for i := 0; i < len(e.fencing); {
		p := e.fencing[i]
		if !p.link.Fence() {
			i++
			continue
		}
		e.fencing = slices.Delete(e.fencing, i, i+1)
		p.salvage()
		switch {
		case p.departure != nil:
			p.depart(p.departure)
		case p.met || p.reports > 0:
			e.sawDie(p.rank, linkLost(p.via, p.trouble))
		default:
			p.suspect()
		}
		p.link.Close()
		worked = true
	}
	return worked
}

// linkLost explains a link that ended without Goodbye. It wraps no io.EOF, which a
// planned channel's receiver would take for a clean end.
func linkLost(via string, cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, syscall.ECONNRESET) || errors.Is(cause, syscall.EPIPE) {
		return fmt.Errorf("its process ended without Close, or it cut the %s link", via)
	}
	return fmt.Errorf("lost the %s link: %w", via, cause)
}

func (p *peer) suspect() {
	e := p.engine
	p.state, p.missingSince = suspect, e.now()
	e.suspects = append(e.suspects, p)
	for _, c := range inOrder(e.comms) {
		c.regroup()
	}
	e.mendOverlay()
}

func (e *Engine) judgeSuspects() {
	grace := deathGrace
	if e.exits {
		grace = exitGrace
	}
	for len(e.suspects) > 0 && (e.suspects[0].state == gone || e.now() >= e.suspects[0].missingSince+grace) {
		p := e.suspects[0]
		switch e.suspects = e.suspects[1:]; {
		case p.state == gone:
		case !e.exits && len(e.deaths) > 0 && !e.resigned: // or else it may only shun this rank
			e.sawDie(p.rank, p.trouble)
		default:
			p.depart(&errs.Departure{Exited: true, Cause: p.trouble})
		}
	}
}

// depart fails all that depends on p, which cannot reach our memory. Messages
// that it had delivered whole stay.
func (p *peer) depart(how *errs.Departure) {
	e := p.engine
	p.state, p.departure = gone, how
	p.backlog = backlog{}
	p.setStalled(false)
	p.planned.depart(how)

	// The peer may have received a send that is leaving, so only our own Close can fail it.
	if !e.closing {
		p.finishLeaving()
	}
	failed := p.leaving.AppendTo(p.waiting.AppendTo(nil))
	for _, o := range failed {
		o.queued.Remove()
		o.sentBy = wire.Auto
	}
	for _, s := range inOrder(p.sendings) {
		failed = append(failed, s.release())
	}
	for _, r := range inOrder(p.receivings) {
		failed = append(failed, r.op)
		r.release()
	}
	failed = append(failed, p.filling.op)
	p.filling = filling{}
	for _, m := range inOrder(p.announced) {
		if m.state != whole {
			failed = append(failed, m.claimant)
			m.state = lost
			if !m.entry.Pending() {
				m.discard()
			}
		}
	}
	for _, o := range failed {
		if o != nil {
			o.fail(how)
		}
	}

	e.forget(p.rank, how)
}

// forget takes a rank that has gone out of the communicators and the overlay.
func (e *Engine) forget(world int, how *errs.Departure) {
	for _, c := range inOrder(e.comms) {
		delete(c.users, world)
		if rank, ok := c.rankOf(world); ok {
			c.memberGone(rank, how)
		}
	}
	e.mendOverlay()
}

// Failed is engine.Comm.Failed.
func (c *Comm) Failed() []int {
	c.engine.sched.Lock()
	defer c.engine.unlock()
	return c.failed()
}

func (c *Comm) failed() (ranks []int) {
	for rank := range c.members {
		m := &c.members[rank]
		how := c.engine.dead[int(m.world)]
		if m.peer != nil {
			how = m.peer.departure
		}
		if m.agreedDead || how != nil && !how.Exited && !how.Dropped {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
