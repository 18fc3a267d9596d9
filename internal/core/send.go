package core

import (
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

// sendFast is the whole of most sends: a message that fits one record, with credit
// and room, to a peer in use. It reports false, having done nothing, for any other.
func (b *mailbox) sendFast(dst, tag int, data []byte) bool {
	p := b.comm.usualPeer(dst, tag)
	if p == nil || p.fastPath == nil || p.waiting.Len() > 0 || !p.backlog.Empty() || p.credit < len(data) || p.envelopes == 0 {
		return false
	}
	if len(data) > smallLimit && (!p.surelyWhole(len(data)) || !p.affordsLong(len(data))) {
		return false
	}
	transport.RaceSync()
	envelope := wire.Envelope{Context: b.contextAt(dst), Tag: uint32(tag)}
	if first, second := envelope.Words(); !p.fastPath.Put(first, second, data) {
		return false
	}
	// Counting comes after the record has left, where the receiver does not wait for it.
	p.countEnvelope(envelope)
	p.credit -= len(data)
	b.count(rendezvous.Eager)
	return true
}

// surelyWhole reports whether a message over smallLimit is eager, and in one record,
// whatever the selector has seen.
func (p *peer) surelyWhole(length int) bool {
	return length <= p.wholeLimit() && p.job.forced == rendezvous.Auto && p.costs.AlwaysEager(length)
}

// wholeLimit is the longest message for one record. A link without shared memory may
// ask where a longer record belongs, and only a piece can say.
func (p *peer) wholeLimit() int {
	if p.traits.Maps {
		return p.traits.Chunk
	}
	return smallLimit
}

func (o *op) startSend() {
	c := o.box.comm
	p := c.introduce(o.rank)
	o.peer = p
	if len(o.buf) > smallLimit {
		o.findHistory()
	}
	// An RTR, or credit, may have arrived. Our own RTR goes first, since the peer may be looking too.
	if len(o.buf) > smallLimit && !p.surelyWhole(len(o.buf)) || p.credit < len(o.buf) || p.envelopes == 0 {
		c.engine.Flush()
		c.engine.poll()
	}
	// Polling, here or for the other half of an exchange, may have brought a notice that
	// aborted what was pending, and o was not yet among that.
	switch barred, how := o.barred(), c.departureOf(o.rank); {
	case barred != nil:
		o.finish(barred)
	case how != nil:
		o.fail(how)
	case p.waiting.Len() == 0 && p.canSend() && o.sendEnvelope():
	default:
		p.waiting.Push(&o.queued)
		p.sendWaiting()
	}
	if !o.done {
		c.sends.Push(&o.ofComm)
	}
}

// canSend reports whether an envelope may go, if the link has room for it.
func (p *peer) canSend() bool { return p.envelopes > 0 && p.state == greeted && p.backlog.Empty() }

// wantsRoom reports whether sends wait for nothing but room in the link.
func (p *peer) wantsRoom() bool {
	return p.waiting.Len() > 0 && p.envelopes > 0 && p.state == greeted && p.departure == nil
}

// sendWaiting starts the sends that were held back, in order, and reports whether any went.
func (p *peer) sendWaiting() (worked bool) {
	for p.wantsRoom() {
		o := p.waiting.First().Value
		if !p.canSend() || !o.sendEnvelope() {
			p.markBusy()
			return worked
		}
		if o.sending != nil && len(o.waiters) > 0 {
			o.sending.blocks()
		}
		worked = true
	}
	if p.waiting.Len() > 0 && p.envelopes == 0 && !p.toldStalled {
		p.toldStalled = true
		p.post(&wire.Control{Kind: wire.Stalled})
	}
	return worked
}

// contextAt returns the number by which a member knows b.
func (b *mailbox) contextAt(rank int) uint32 { return b.comm.members[rank].context + b.context&1 }

// asSender describes a long send to the selector.
func (o *op) asSender() selector.Message {
	m := selector.Message{
		Size: len(o.buf), Sync: o.kind == syncSendOp, Oversubscribed: o.engine.sched.Oversubscribed(),
		Busy:   o.busy || len(o.peer.receivings) > 0 || o.box.posted.Len() > 0 && o.engine.sched.Timing(),
		Sender: selector.Party{Compute: o.expectedCompute(), Shared: o.engine.shared(o.buf)},
	}
	o.advise(&m)
	return m
}

// sendEnvelope gives o its place in the order of messages to its peer, and takes it out of
// peer.waiting. It reports false for a small message that the link has no room for.
func (o *op) sendEnvelope() bool {
	p := o.peer
	envelope := wire.Envelope{Context: o.box.contextAt(o.rank), Tag: uint32(o.tag)}
	if o.observed {
		o.observeEnvelope()
	}
	if len(o.buf) > smallLimit || p.credit < len(o.buf) {
		o.queued.Remove()
		o.announce(envelope)
		return true
	}
	if o.kind == syncSendOp {
		envelope.Flags = wire.Sync
	}
	envelope.Put(&p.engine.spare.envelope)
	if !p.trySend(p.engine.spare.envelope[:], o.buf) {
		return false
	}
	o.queued.Remove()
	if o.kind == syncSendOp {
		o.newSending(syncSending)
	}
	p.countEnvelope(envelope)
	p.credit -= len(o.buf)
	if o.kind != syncSendOp {
		o.finishOnceSent(rendezvous.Eager)
	}
	return true
}

// announce is sendEnvelope for a message that is long, or has no credit.
func (o *op) announce(envelope wire.Envelope) {
	p := o.peer
	if len(o.buf) <= smallLimit {
		o.newSending(deferredSending).deferPayload(envelope)
		return
	}
	m := o.asSender()
	rtr := p.rtrs.Peek(envelope.Context, envelope.Tag)
	if rtr != nil {
		m.Receiver = party(rtr)
	}
	o.foundRTR(rtr, &m)
	if !p.costs.Eager(&m, rtr != nil || o.history.HadRTR()) || !p.affordsLong(len(o.buf)) {
		o.newSending(rendezvousSending).begin(envelope, rtr, &m)
		return
	}
	o.history.ReceiverCame(selector.OnTime, 0)
	p.sendEager(envelope, o.buf)
	o.finishOnceSent(rendezvous.Eager)
}

// countEnvelope numbers an envelope that is about to enter the channel.
func (p *peer) countEnvelope(envelope wire.Envelope) {
	p.envelopes--
	p.rtrs.Number(envelope.Context, envelope.Tag)
}

// sendEager sends a long message with its bytes, on credit.
func (p *peer) sendEager(envelope wire.Envelope, data []byte) {
	p.countEnvelope(envelope)
	p.credit -= len(data)
	if len(data) > p.wholeLimit() {
		p.sendInPieces(envelope, data)
		return
	}
	envelope.Put(&p.engine.spare.envelope)
	p.send(p.engine.spare.envelope[:], data)
}

func (p *peer) sendInPieces(envelope wire.Envelope, data []byte) {
	p.post(&wire.Control{Kind: wire.Long, Context: envelope.Context, Tag: envelope.Tag, Length: len(data)})
	head := p.pieceHead(wire.Piece{Kind: wire.More})
	for len(data) > 0 {
		n := min(p.traits.Chunk, len(data))
		p.send(head, data[:n])
		data = data[n:]
	}
}
