package core

// A peer is connected when it is first named, or at the start if it is a neighbour
// (package failure). The Network answers with Connected or Unreachable, and a new link carries
// Hello before anything else.

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/core/buffer"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/sys/shortage"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

// dialPatience is how long a starting rank waits to be dialled.
const dialPatience = time.Second

// meetNeighbours returns once every neighbour knows this rank.
func (j *Job) meetNeighbours(ctx context.Context) error {
	var neighbours []*peer
	for _, rank := range j.failures.Start() {
		neighbours = append(neighbours, j.peer(rank))
		if rank > j.rank {
			j.peer(rank).connect()
		}
	}
	var failure error
	// Lower ranks dial, which halves the handshakes. One that does not may be dead,
	// and only dialling it will tell.
	dialAt := j.now() + dialPatience
	err := j.sched.AwaitCondition(ctx, func() bool {
		for _, p := range neighbours {
			if p.state == unconnected && j.now() > dialAt {
				p.connect()
			}
			if p.state >= suspect && !j.failures.Met(p.rank) {
				failure = (&errs.Departure{Cause: p.cause()}).Of(p.rank)
				return true
			}
		}
		if !slices.ContainsFunc(neighbours, func(p *peer) bool { return !j.failures.Met(p.rank) || !p.backlog.Empty() }) {
			return true
		}
		failure = j.peer(j.rank).trouble // see Short
		return failure != nil
	})
	return errors.Join(err, failure)
}

func (p *peer) connect() {
	if p.state == unconnected {
		p.state = connecting
		p.job.network.Connect(p.rank)
	}
}

// Connected takes over the link to rank, unless a shortage keeps it from starting now.
func (j *Job) Connected(rank int, via transport.Transport, link transport.Link) error {
	j.sched.Lock()
	defer j.unlock()
	p := j.peer(rank)
	if j.phase == stopped || j.crashed || p.state > connecting {
		link.Close()
		return nil
	}
	if r, ok := link.(transport.Reserver); ok {
		// Start meets any other error again, and that ends the link.
		if err := r.Reserve(); shortage.Is(err) {
			return err
		}
	}
	if !slices.Contains(j.sources, via) {
		j.sources = append(j.sources, via)
	}
	if j.totals.devices[via.Name()] == "" {
		j.totals.devices[via.Name()] = via.Device()
	}
	p.via = via.Name()
	p.reader, _ = via.(transport.Reader)
	p.attach(link)
	j.sched.Interrupt() // the new link is not armed
	return nil
}

// Short fails start-up, if that is under way, with a lasting shortage of this rank's own.
func (j *Job) Short(err error) {
	j.sched.Lock()
	defer j.unlock()
	j.peer(j.rank).trouble = err
	j.sched.Interrupt()
}

func (p *peer) attach(link transport.Link) {
	// Hello goes before whatever was sent in the meantime.
	earlier := p.backlog
	p.backlog = buffer.Queue{}
	p.post(&wire.Control{Kind: wire.Hello, Flags: p.job.helloFlags()})
	for ; !earlier.Empty(); earlier.Pop(&p.engine.spare.buffers) {
		p.send(earlier.First(), nil)
	}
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
	p.state = greeted
	p.fastPath, _ = p.link.(transport.FastPath)
	if p.reader != nil && (p.engine.reader == nil || p.traits.Maps) {
		p.engine.reader = p.reader
	}
	p.job.failures.Greeted(p.rank)
	p.window.Offer()
	p.sendWaiting()
}

// Unreachable learns that no link to rank can be made.
func (j *Job) Unreachable(rank int, err error) {
	j.sched.Lock()
	defer j.unlock()
	p := j.peer(rank)
	if j.phase == stopped || p.state > connecting {
		return
	}
	p.trouble = err
	j.failures.Unreachable(rank, err)
	j.sched.Interrupt()
}
