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

// A link that ends without Goodbye is a death. Each rank keeps links to its
// neighbours, the ranks a power of two away and the nearest living one on either
// side, so some rank sees every death; it tells its neighbours, and they theirs.
// Exits are not passed on: a rank that no longer listens, and of whose death no
// word comes within noticeGrace, has exited.
const noticeGrace = 250 * time.Millisecond

// dialPatience is how long a starting rank waits to be dialled.
const dialPatience = time.Second

type membershipState struct {
	fencing  []*peer
	suspects []*peer
	deaths   []int
	devices  map[string]string // of the transports in use
}

// meetNeighbours returns once every neighbour knows this rank.
func (e *Engine) meetNeighbours(ctx context.Context) error {
	var neighbours []*peer
	for distance := 1; distance < e.size; distance *= 2 {
		for _, rank := range []int{e.rank + distance, e.rank + e.size - distance} {
			p := e.peer(rank % e.size)
			if p.neighbour = true; p.rank > e.rank {
				p.connect()
			}
			neighbours = append(neighbours, p)
		}
	}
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
				failure = &PeerError{Rank: p.rank, Err: p.trouble}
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
	if e.stopped || p.state > connecting {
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
	p.backlog.push((&wire.Control{Kind: wire.Hello}).Put(&p.engine.control), nil)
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
	for _, rank := range p.engine.deaths {
		p.post(&wire.Control{Kind: wire.Died, Offset: rank})
	}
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
	if errors.Is(err, transport.ErrNotListening) {
		p.suspect()
	} else {
		p.depart(&departure{cause: err})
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
		case p.met || p.reported || e.closing:
			p.depart(&departure{cause: fmt.Errorf("lost the %s link: %w", p.via, p.trouble)})
			e.announceDeath(p.rank)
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
	p.state, p.verdictAt = suspect, e.now()+noticeGrace
	e.suspects = append(e.suspects, p)
	for _, c := range inOrder(e.comms) {
		c.failIfAlone() // which moves on to watch another member
	}
	e.mendRing()
}

func (e *Engine) judgeSuspects() {
	for len(e.suspects) > 0 && (e.suspects[0].state == gone || e.now() >= e.suspects[0].verdictAt) {
		p := e.suspects[0]
		if e.suspects = e.suspects[1:]; p.state != gone {
			p.depart(&departure{exited: true, cause: p.trouble})
		}
	}
}

// onDied takes another rank's word for a death, unless a link will show it.
func (e *Engine) onDied(rank, witness int) error {
	if rank >= e.size {
		return errMalformed
	}
	p := e.peer(rank)
	if p.reported = true; p.state <= connecting || p.state == suspect {
		p.trouble = fmt.Errorf("rank %d of the world reports its death", witness)
		p.depart(&departure{cause: p.trouble})
		e.announceDeath(rank)
	}
	return nil
}

func (e *Engine) announceDeath(rank int) {
	if e.closing {
		return
	}
	e.deaths = append(e.deaths, rank)
	for _, p := range e.named {
		if p.neighbour && p.state == greeted {
			p.post(&wire.Control{Kind: wire.Died, Offset: rank})
		}
	}
}

// mendRing makes neighbours of the nearest living ranks.
func (e *Engine) mendRing() {
	if e.closing || e.network == nil {
		return
	}
	for _, step := range []int{1, e.size - 1} {
		for rank := (e.rank + step) % e.size; rank != e.rank; rank = (rank + step) % e.size {
			if p := e.peer(rank); p.state < suspect {
				p.neighbour = true
				p.connect()
				break
			}
		}
	}
}

// depart fails all that depends on p, which cannot reach our memory. Messages
// that it had delivered whole stay.
func (p *peer) depart(how *departure) {
	e := p.engine
	p.state, p.departure = gone, how
	p.undelivered = p.offers.Sent() > 0 && !p.met
	p.backlog = backlog{}
	p.setStalled(false)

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

	for _, c := range inOrder(e.comms) {
		delete(c.users, p.rank)
		if rank, ok := c.rankOf(p.rank); ok {
			c.memberGone(rank, how)
		}
	}
	e.mendRing()
}
