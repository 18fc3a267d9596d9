package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

// A link that ends without Goodbye is a death, and every rank hears of it (overlay.go). Of
// exits they hear only that there are some. So a rank that no longer listens has exited,
// unless word of its death comes within exitGrace. If there have been no exits, the word
// is late or every witness has died too, and the wait is longer.
const (
	exitGrace  = 250 * time.Millisecond
	deathGrace = 2 * time.Second
)

// dialPatience is how long a starting rank waits to be dialled.
const dialPatience = time.Second

type membershipState struct {
	fencing  []*peer
	suspects []*peer
	devices  map[string]string // of the transports in use
	news
	accusations
}

// meetNeighbours returns once every neighbour knows this rank.
func (e *Engine) meetNeighbours(ctx context.Context) error {
	var neighbours []*peer
	findNeighbours(e.rank, e.size, func(rank int, _ bool) bool {
		p := e.peer(rank)
		if p.neighbour = true; rank > e.rank {
			p.connect()
		}
		p.tellNews()
		neighbours = append(neighbours, p)
		return true
	})
	var failure error
	// Lower ranks dial, which halves the handshakes. One that does not may be dead,
	// and only dialling it will tell.
	dialAt := e.now() + dialPatience
	err := e.awaitMilestone(ctx, func() bool {
		for _, p := range neighbours {
			if p.state == unconnected && e.now() > dialAt {
				p.connect()
			}
			if !p.met && p.state >= suspect {
				if failure = (&PeerError{Rank: p.rank, Err: p.trouble}); p.state == gone {
					failure = &PeerError{Rank: p.rank, Err: p.departure.cause}
				}
				return true
			}
		}
		return !slices.ContainsFunc(neighbours, func(p *peer) bool { return !p.met || !p.backlog.empty() })
	})
	return errors.Join(err, failure)
}

func (p *peer) connect() {
	if p.state == unconnected {
		p.state = connecting
		p.engine.network.Connect(p.rank)
	}
}

// Connected implements transport.Switchboard.
func (e *Engine) Connected(rank int, via transport.Transport, link transport.Link) {
	e.lock()
	defer e.unlock()
	p := e.peer(rank)
	if e.stopped || e.crashed || p.state > connecting {
		link.Close()
		return
	}
	if !slices.Contains(e.sources, via) {
		e.sources = append(e.sources, via)
		if e.devices == nil {
			e.devices = map[string]string{}
		}
		e.devices[via.Name()] = via.Device()
	}
	p.via = via.Name()
	p.attach(link)
	e.interrupt() // the new link is not armed
}

func (p *peer) attach(link transport.Link) {
	// Hello goes before whatever was sent in the meantime.
	earlier := p.backlog
	p.backlog = backlog{}
	p.backlog.push((&wire.Control{Kind: wire.Hello, Flags: p.engine.helloFlags()}).Put(&p.engine.control), nil)
	p.backlog.bytes = append(p.backlog.bytes, earlier.bytes...)

	p.link, p.state = link, linked
	if err := link.Start(p); err != nil {
		p.Down(err)
		return
	}
	p.traits = link.Traits()
	p.costs = selector.NewCosts(p.traits)
	p.markBusy()
	p.advance()
}

func (p *peer) onHello() {
	p.state, p.met = greeted, true
	p.tellResigned()
	p.tellNews()
	p.sendWaiting()
}

// Unreachable implements transport.Switchboard.
func (e *Engine) Unreachable(rank int, err error) {
	e.lock()
	defer e.unlock()
	p := e.peer(rank)
	if e.stopped || p.state > connecting {
		return
	}
	p.trouble = err
	switch {
	case errors.Is(err, transport.ErrNotListening):
		p.suspect()
	case p.neighbour:
		e.sawDie(rank, err) // those that would have seen it may have died with it
	default:
		e.log.Warn("a rank cannot be reached", "peer", rank, "cause", err)
		e.cutOff, p.undelivered = append(e.cutOff, rank), p.offers.Sent() > 0
		p.depart(&departure{cause: err, witnessed: true})
	}
	e.interrupt()
}

// Down implements transport.Receiver. The rest waits until the link is fenced.
func (p *peer) Down(err error) {
	if p.up() {
		p.state, p.trouble = fencing, err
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
		switch {
		case p.departure != nil:
			p.depart(p.departure)
		case p.met || p.reports > 0:
			e.sawDie(p.rank, fmt.Errorf("lost the %s link: %w", p.via, p.trouble))
		default:
			p.suspect()
		}
		p.link.Close()
		worked = true
	}
	return worked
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
			p.depart(&departure{exited: true, cause: p.trouble})
		}
	}
}

// depart fails all that depends on p, which cannot reach our memory. Messages
// that it had delivered whole stay.
func (p *peer) depart(how *departure) {
	e := p.engine
	p.state, p.departure = gone, how
	p.backlog = backlog{}
	p.setStalled(false)
	p.planned.depart(how)

	failed := p.waiting.AppendTo(nil)
	for _, o := range failed {
		o.queued.Remove()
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
			if m.state = lost; !m.entry.Pending() {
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
func (e *Engine) forget(world int, how *departure) {
	for _, c := range inOrder(e.comms) {
		delete(c.users, world)
		if rank, ok := c.rankOf(world); ok {
			c.memberGone(rank, how)
		}
	}
	e.mendOverlay()
}
