package core

import (
	"cmp"
	"slices"

	"github.com/tryst/tryst/internal/inspect"
)

// Snapshot describes the rank for tryst inspect. It derives everything from the
// engine's state, so that no message pays for it.
func (e *Engine) Snapshot() inspect.Snapshot {
	stats := e.world.Stats()
	s := inspect.Snapshot{
		Messages: byText(stats.Messages), Moved: byText(stats.Moved), Counters: byText(stats.Counters),
		Devices: map[inspect.Text]inspect.Text{},
	}
	for name, device := range stats.Devices {
		s.Devices[inspect.Text(name)] = inspect.Text(device)
	}

	e.lock()
	defer e.unlock()
	s.Closing = e.closing
	ops := e.pendingOps()
	s.Requests, s.Omitted.Requests = describeRequests(ops)
	s.Waits, s.Omitted.Waits = describeWaits(ops)
	e.describePlanned(&s)
	e.describeRecovery(&s)
	s.Unexpected, s.Omitted.Unexpected = e.describeUnexpected()
	s.Moving = slices.ContainsFunc(ops, func(p pendingOp) bool { return p.stage == transferring })
	for _, p := range inOrder(e.peers) {
		s.Activity += p.seen + p.offers.Sent()
		s.Moving = s.Moving || !p.backlog.empty() || !p.planned.idle()
		switch {
		case p.rank == e.rank || p.state == unconnected:
		case len(s.Peers) == inspect.MaxPeers:
			s.Omitted.Peers++
		default:
			s.Peers = append(s.Peers, p.describe())
		}
	}
	return s
}

func byText(counters map[string]uint64) map[inspect.Text]uint64 {
	converted := map[inspect.Text]uint64{}
	for name, n := range counters {
		converted[inspect.Text(name)] = n
	}
	return converted
}

// An opStage says what a pending op is waiting for.
type opStage inspect.Text

const (
	// These wait for a call by the peer's program.
	unmatched    opStage = "unmatched"
	outOfCredit  opStage = "unmatched, out of credit"
	atPeersLimit opStage = "at the receiver's limit"
	// These wait only for an engine or the network.
	awaitingLink opStage = "connecting"
	transferring opStage = "transferring"
	cancelling   opStage = "cancelling"
)

type pendingOp struct {
	*op
	stage opStage
}

// pendingOps finds every op that is not done, wherever it is kept.
func (e *Engine) pendingOps() (ops []pendingOp) {
	add := func(o *op, stage opStage) {
		switch {
		case o == nil:
			return
		case stage == transferring:
		case o.cause != nil:
			stage = cancelling
		case o.peer != nil && o.peer.state < greeted:
			stage = awaitingLink
		}
		ops = append(ops, pendingOp{o, stage})
	}
	for _, c := range inOrder(e.comms) {
		for _, o := range c.unmatched() {
			add(o, unmatched)
		}
	}
	for _, p := range inOrder(e.peers) {
		for _, s := range inOrder(p.sendings) {
			switch {
			case s.own.active || s.fetched.active || s.staging != nil:
				add(s.op, transferring)
			case s.kind == deferredSending:
				add(s.op, outOfCredit)
			default:
				add(s.op, unmatched) // as far as this side knows: the receiver may be reading
			}
		}
		for _, o := range p.waiting.AppendTo(nil) {
			add(o, atPeersLimit)
		}
		for _, r := range inOrder(p.receivings) {
			add(r.op, transferring)
		}
		for _, m := range p.announced {
			add(m.claimant, transferring)
		}
		add(p.filling.op, transferring)
	}
	return ops
}

// rows counts alike things, of inspect.MaxRows kinds at most.
type rows[T comparable] struct {
	kinds   []T
	counts  map[T]int
	omitted int
}

func (r *rows[T]) add(kind T) {
	if r.counts == nil {
		r.counts = map[T]int{}
	}
	if r.counts[kind] == 0 {
		if len(r.kinds) == inspect.MaxRows {
			r.omitted++
			return
		}
		r.kinds = append(r.kinds, kind)
	}
	r.counts[kind]++
}

// number counts a rank's communicators, from the world's 0.
func (b *mailbox) number() int { return int(b.context / 2) }

func (b *mailbox) describe(peer, tag, length int, state inspect.Text) inspect.Message {
	return inspect.Message{
		Communicator: b.number(), Collective: b != &b.comm.messages,
		Peer: peer, Tag: tag, Bytes: length, State: state,
	}
}

var callNames = map[opKind]inspect.Text{sendOp: "send", syncSendOp: "ssend", recvOp: "recv", probeOp: "probe"}

// describeRequests gives the rows first to those that hold up a goroutine.
func describeRequests(ops []pendingOp) (requests []inspect.Request, omitted int) {
	var table rows[inspect.Request]
	for _, blocked := range []bool{true, false} {
		first := len(table.kinds)
		for _, o := range ops {
			if blocked != (len(o.waiters) > 0) {
				continue
			}
			peer, tag := inspect.Any, max(o.tag, inspect.Any)
			if o.peer != nil {
				peer = o.peer.rank
			}
			message := o.box.describe(peer, tag, len(o.buf), inspect.Text(o.stage))
			table.add(inspect.Request{Call: callNames[o.kind], Message: message, Blocked: blocked})
		}
		slices.SortStableFunc(table.kinds[first:], func(a, b inspect.Request) int {
			return cmp.Or(a.Communicator-b.Communicator, a.Peer-b.Peer, a.Tag-b.Tag)
		})
	}
	for i, kind := range table.kinds {
		table.kinds[i].Count = table.counts[kind]
	}
	return table.kinds, table.omitted
}

// describeUnexpected gives the rows to the oldest messages.
func (e *Engine) describeUnexpected() (messages []inspect.Message, omitted int) {
	var table rows[inspect.Message]
	for _, c := range inOrder(e.comms) {
		for _, m := range c.collectives.unexpected.AppendTo(c.messages.unexpected.AppendTo(nil)) {
			state := inspect.Text("at its sender")
			switch m.state {
			case whole:
				state = "here"
			case lost:
				state = "lost with its sender"
			}
			table.add(m.box.describe(m.peer.rank, int(m.entry.Key.Tag), m.length, state))
		}
	}
	for i, kind := range table.kinds {
		table.kinds[i].Count = table.counts[kind]
	}
	return table.kinds, table.omitted
}

// describeRecovery adds revocations and agreements. A rank does not know whose vote is
// missing, so a goroutine that waits for an agreement names nobody.
func (e *Engine) describeRecovery(s *inspect.Snapshot) {
	blocked := false
	for _, c := range inOrder(e.comms) {
		if c.revoked && len(s.Revoked) < inspect.MaxRows {
			s.Revoked = append(s.Revoked, c.messages.number())
		}
		for _, d := range inOrder(c.open) {
			if blocked = blocked || d.waiter != nil; len(s.Requests) == inspect.MaxRows {
				s.Omitted.Requests++
				continue
			}
			message := c.messages.describe(inspect.Any, int(d.number), 0, "undecided")
			message.Count = 1
			s.Requests = append(s.Requests, inspect.Request{Call: "agreement", Message: message, Blocked: d.waiter != nil})
		}
	}
	if blocked {
		s.Waits = append(s.Waits, inspect.Wait{Agreement: true})
	}
}

func (p *peer) describe() inspect.Peer {
	d := inspect.Peer{Rank: p.rank, Transport: inspect.Text(p.via)}
	switch {
	case p.departure != nil && p.departure.exited:
		d.State = "exited"
	case p.departure != nil:
		d.State, d.Cause = "failed", inspect.Text(p.departure.cause.Error())
	case p.state > greeted:
		d.State, d.Cause = "unreachable", inspect.Text(p.trouble.Error())
	case p.state < greeted:
		d.State = "connecting"
	default:
		d.State = "connected"
	}
	return d
}
