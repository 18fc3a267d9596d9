package core

import (
	"cmp"
	"slices"

	"github.com/tryst/tryst/internal/inspect"
	"github.com/tryst/tryst/internal/list"
)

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
	for _, c := range list.ByKey(e.comms) {
		for _, o := range c.unmatched() {
			add(o, unmatched)
		}
	}
	for _, p := range list.ByKey(e.peers) {
		for _, s := range list.ByKey(p.sendings) {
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
			if p.wantsRoom() {
				add(o, transferring)
			} else {
				add(o, atPeersLimit)
			}
		}
		for _, o := range p.leaving.AppendTo(nil) {
			add(o, transferring)
		}
		for _, r := range list.ByKey(p.receivings) {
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
	for _, c := range list.ByKey(e.comms) {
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
