package core

import (
	"cmp"

	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/core/snapshot"
	"github.com/tryst/tryst/internal/inspect"
	"github.com/tryst/tryst/internal/list"
)

// pendingOps finds every op that is not done, wherever it is kept.
func (j *Job) pendingOps() (ops []snapshot.Op) {
	add := func(o *op, stage inspect.Text) {
		switch {
		case o == nil:
			return
		case stage == snapshot.Transferring:
		case o.cause != nil:
			stage = snapshot.Cancelling
		case o.peer != nil && o.peer.state < greeted:
			stage = snapshot.Connecting
		}
		ops = append(ops, o.describeAt(stage))
	}
	for _, c := range list.ByKey(j.comms) {
		for _, o := range c.unmatched() {
			add(o, snapshot.Unmatched)
		}
	}
	for _, p := range list.ByKey(j.peers) {
		for _, s := range list.ByKey(p.sendings) {
			switch {
			case s.own.active || s.fetched.active || s.staging != nil:
				add(s.op, snapshot.Transferring)
			case s.kind == deferredSending:
				add(s.op, snapshot.OutOfCredit)
			default:
				add(s.op, snapshot.Unmatched) // as far as this side knows: the receiver may be reading
			}
		}
		for _, o := range p.waiting.AppendTo(nil) {
			if p.wantsRoom() {
				add(o, snapshot.Transferring)
			} else {
				add(o, snapshot.AtPeersLimit)
			}
		}
		for _, o := range p.leaving.AppendTo(nil) {
			add(o, snapshot.Transferring)
		}
		for _, r := range list.ByKey(p.receivings) {
			add(r.op, snapshot.Transferring)
		}
		for _, m := range p.announced {
			add(m.claimant, snapshot.Transferring)
		}
		add(p.filling.op, snapshot.Transferring)
	}
	return ops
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

func (o *op) describeAt(stage inspect.Text) snapshot.Op {
	peer := inspect.Any
	if o.peer != nil {
		peer = o.peer.rank
	}
	message := o.box.describe(peer, max(o.tag, inspect.Any), len(o.buf), stage)
	return snapshot.Op{
		Request: inspect.Request{Call: callNames[o.kind], Message: message, Blocked: len(sched.Blocking(o.waiters)) > 0},
		Waiters: sched.Blocking(o.waiters), Partners: o.partners,
	}
}

// partners returns the world ranks that could match o. This rank counts for a wildcard
// only if it is alone: it could always send to itself, and then nothing would be a cycle.
func (o *op) partners() (ranks []int) {
	if o.peer != nil {
		return []int{o.peer.rank}
	}
	c := o.box.comm
	for rank, m := range c.members {
		if p := o.box.comm.job.peers[int(m.world)]; rank != c.rank && !m.left && (p == nil || p.departure == nil) {
			ranks = append(ranks, int(m.world))
		}
	}
	if len(ranks) == 0 {
		return []int{o.box.comm.job.rank}
	}
	return ranks
}

// unexpectedMessages yields the oldest of each communicator first.
func (j *Job) unexpectedMessages(yield func(inspect.Message) bool) {
	states := map[messageState]inspect.Text{whole: "here", lost: "lost with its sender"}
	for _, c := range list.ByKey(j.comms) {
		for _, m := range c.collectives.unexpected.AppendTo(c.messages.unexpected.AppendTo(nil)) {
			if !yield(m.box.describe(m.peer.rank, int(m.entry.Key.Tag), m.length, cmp.Or(states[m.state], "at its sender"))) {
				return
			}
		}
	}
}
