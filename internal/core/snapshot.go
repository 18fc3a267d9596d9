package core

import (
	"slices"

	"github.com/tryst/tryst/internal/core/snapshot"
	"github.com/tryst/tryst/internal/inspect"
	"github.com/tryst/tryst/internal/list"
)

// Snapshot describes the rank for tryst inspect. It derives everything from the
// engine's state, so that no message pays for it.
func (j *Job) Snapshot() inspect.Snapshot {
	s := snapshot.New(j.world.Stats())
	j.sched.Lock()
	defer j.unlock()
	s.Closing = j.phase >= closing
	ops := j.pendingOps()
	s.Requests, s.Omitted.Requests = snapshot.Requests(ops)
	s.Waits, s.Omitted.Waits = snapshot.Waits(ops)
	for _, c := range list.ByKey(j.comms) {
		c.channels.Describe(&s, c.messages.number(), j.rank)
	}
	j.describeRecovery(&s)
	s.Unexpected, s.Omitted.Unexpected = snapshot.Messages(j.unexpectedMessages)
	s.Moving = slices.ContainsFunc(ops, func(o snapshot.Op) bool { return o.State == snapshot.Transferring })
	for _, p := range list.ByKey(j.peers) {
		s.Activity += p.seen + p.rtrs.Sent()
		s.Moving = s.Moving || !p.backlog.Empty() || !p.planned.Idle()
		switch {
		case p.rank == j.rank || p.state == unconnected:
		case len(s.Peers) == inspect.MaxPeers:
			s.Omitted.Peers++
		default:
			s.Peers = append(s.Peers, p.describe())
		}
	}
	return s
}

// describeRecovery adds revocations and agreements. A rank does not know whose vote is
// missing, so a goroutine that waits for an agreement names nobody.
func (j *Job) describeRecovery(s *inspect.Snapshot) {
	blocked := false
	for _, c := range list.ByKey(j.comms) {
		if c.revoked && len(s.Revoked) < inspect.MaxRows {
			s.Revoked = append(s.Revoked, c.messages.number())
		}
		for number, waited := range c.agreements.Undecided {
			blocked = blocked || waited
			if len(s.Requests) == inspect.MaxRows {
				s.Omitted.Requests++
				continue
			}
			message := c.messages.describe(inspect.Any, number, 0, "undecided")
			message.Count = 1
			s.Requests = append(s.Requests, inspect.Request{Call: "agreement", Message: message, Blocked: waited})
		}
	}
	if blocked {
		s.Waits = append(s.Waits, inspect.Wait{Agreement: true})
	}
}

func (p *peer) describe() inspect.Peer {
	d := inspect.Peer{Rank: p.rank, Transport: inspect.Text(p.via)}
	switch {
	case p.departure != nil && p.departure.Exited:
		d.State = "exited"
	case p.departure != nil:
		d.State, d.Cause = "failed", inspect.Text(p.departure.Cause.Error())
	case p.state > greeted:
		d.State, d.Cause = "unreachable", inspect.Text(p.trouble.Error())
	case p.state < greeted:
		d.State = "connecting"
	default:
		d.State = "connected"
	}
	return d
}
