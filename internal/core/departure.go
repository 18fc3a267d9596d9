package core

import (
	"errors"
	"slices"

	"github.com/tryst/tryst/internal/core/buffer"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/rendezvous"
)

// This file ends a peer: it fences the link, and then fails what depended on it. Package failure
// decides whether the peer has died, and tells the other ranks.

var (
	saidGoodbye = &errs.Departure{Exited: true, Cause: errors.New("it has called Close")}
	leftComm    = &errs.Departure{Exited: true, Cause: errors.New("it closed the communicator")}
)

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
		if p.departure != nil {
			p.depart(p.departure)
		} else {
			p.job.failures.LinkLost(p.rank, p.via, p.trouble)
		}
		p.link.Close()
		worked = true
	}
	return worked
}

// depart fails all that depends on p, which cannot reach our memory. Messages
// that it had delivered whole stay.
func (p *peer) depart(how *errs.Departure) {
	p.state, p.departure, p.backlog = gone, how, buffer.Queue{}
	p.setStalled(false)
	p.planned.Depart(how)

	// The peer may have received a send that is leaving, so only our own Close can fail it.
	if p.job.phase == running {
		p.finishLeaving()
	}
	failed := p.leaving.AppendTo(p.waiting.AppendTo(nil))
	for _, o := range failed {
		o.queued.Remove()
		o.sentBy = rendezvous.Auto
	}
	if how.Exited && p.job.phase == running {
		for _, s := range list.ByKey(p.sendings) {
			s.machine.PeerExited()
		}
	}
	for _, s := range list.ByKey(p.sendings) {
		failed = append(failed, s.release())
	}
	for _, r := range list.ByKey(p.receivings) {
		failed = append(failed, r.op)
		r.release()
	}
	failed = append(failed, p.filling.op)
	p.filling = filling{}
	for _, m := range list.ByKey(p.announced) {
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
	p.window.End(p.held.bytes)
	p.job.forget(p.rank, how)
}

// forget takes a rank that has gone out of the communicators and the overlay.
func (j *Job) forget(world int, how *errs.Departure) {
	for _, c := range list.ByKey(j.comms) {
		delete(c.users, world)
		if rank, ok := c.rankOf(world); ok {
			c.memberGone(rank, how)
		}
	}
	j.failures.Gone(world)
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
		how := c.job.failures.Death(int(m.world))
		if m.peer != nil {
			how = m.peer.departure
		}
		if c.agreements.AgreedDead(rank) || how != nil && !how.Exited && !how.Dropped {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
