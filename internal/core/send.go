package core

import (
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

// sendAtOnce is the whole of most sends: a message that fits one record, with credit
// and room, to a peer in use. It reports false, having done nothing, for any other.
func (b *mailbox) sendAtOnce(dst, tag int, data []byte) bool {
	c := b.comm
	e, p := c.engine, c.usualPeer(dst, tag)
	if p == nil || p.state != greeted || dst == c.rank || p.waiting.Len() > 0 || !p.backlog.empty() ||
		p.credit < len(data) || p.envelopes == 0 {
		return false
	}
	if len(data) > smallLimit && (!p.surelyWhole(len(data)) || !p.affordsLong(len(data))) {
		return false
	}
	raceSync()
	envelope := wire.Envelope{Context: b.contextAt(dst), Tag: uint32(tag)}
	if p.shortcut != nil {
		if first, second := envelope.Words(); !p.shortcut.Put(first, second, data) {
			return false
		}
	} else if envelope.Put(&e.envelope); p.link.Send(e.envelope[:], data) {
		p.link.Flush()
	} else {
		return false
	}
	// Counting comes after the record has left, where the receiver does not wait for it.
	p.countEnvelope(envelope)
	p.credit -= len(data)
	b.count(wire.Eager)
	return true
}

// surelyWhole reports whether a message over smallLimit is eager, and in one record,
// whatever the selector has seen.
func (p *peer) surelyWhole(length int) bool {
	return length <= p.wholeLimit() && p.engine.forced == wire.Auto && p.costs.AlwaysEager(length)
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
		o.findHistory(p.rank)
		o.lookForOffer()
	} else if p.credit < len(o.buf) || p.envelopes == 0 {
		c.engine.poll()
	}
	// Polling, here or for the other half of an exchange, may have brought a notice that
	// aborted what was pending, and o was not yet among that.
	switch barred, how := o.box.barred(), c.departureOf(o.rank); {
	case barred != nil:
		o.finish(barred)
	case how != nil:
		o.fail(how)
	case p.waiting.Len() == 0 && p.canSend(o):
		o.sendEnvelope()
	default:
		p.waiting.Push(&o.queued)
		if p.waiting.Len() == 1 {
			p.sendWaiting()
		}
	}
}

// canSend reports whether o's envelope may go. Choosing a rendezvous takes a link.
func (p *peer) canSend(o *op) bool {
	return p.envelopes > 0 && (len(o.buf) <= smallLimit || p.state == greeted)
}

// sendWaiting starts the sends that were held back, in order, as far as it can.
func (p *peer) sendWaiting() {
	for p.waiting.Len() > 0 && p.departure == nil {
		o := p.waiting.First().Value
		if !p.canSend(o) {
			if p.envelopes == 0 {
				p.post(&wire.Control{Kind: wire.Stalled})
			}
			return
		}
		o.queued.Remove()
		o.sendEnvelope()
		if o.sending != nil && len(o.waiters) > 0 {
			o.sending.blocks()
		}
	}
}

// contextAt returns the number by which a member knows b.
func (b *mailbox) contextAt(rank int) uint32 { return b.comm.members[rank].context + b.context&1 }

// asSender describes a long send to the selector.
func (o *op) asSender() selector.Message {
	m := selector.Message{
		Size: len(o.buf), Sync: o.kind == syncSendOp, Busy: o.busy, Hot: o.hot,
		Sender: selector.Party{Away: o.away(), Shared: o.engine.shared(o.buf)},
	}
	o.advise(&m)
	return m
}

// lookForOffer polls for the RTR of a long send, for as long as that is worthwhile.
func (o *op) lookForOffer() {
	p, m := o.peer, o.asSender()
	context, tag := o.box.contextAt(o.rank), uint32(o.tag)
	if p.state != greeted || p.costs.Eager(&m, true) || p.offers.Peek(context, tag) != nil {
		return
	}
	o.engine.flush()
	found := func() bool {
		o.engine.poll()
		return p.offers.Peek(context, tag) != nil
	}
	linger := p.costs.Linger(&m, o.history)
	if found() || linger == 0 {
		return
	}
	for deadline := o.engine.now() + linger; o.engine.now() < deadline; {
		if found() {
			return
		}
	}
}

// sendEnvelope gives o its place in the order of messages to its peer.
func (o *op) sendEnvelope() {
	p := o.peer
	envelope := wire.Envelope{Context: o.box.contextAt(o.rank), Tag: uint32(o.tag)}
	if o.site != nil {
		if o.site.message.Number = p.offers.Sent() + 1; o.engine.checker != nil {
			p.sendNote(o)
		}
	}
	switch {
	case len(o.buf) > smallLimit:
		m := o.asSender()
		rtr := p.offers.Peek(envelope.Context, envelope.Tag)
		if rtr != nil {
			m.Receiver = party(rtr)
		}
		o.foundOffer(rtr, &m)
		if !p.costs.Eager(&m, rtr != nil || o.history.Offered()) || !p.affordsLong(len(o.buf)) || !p.backlog.empty() {
			o.newSending(rendezvousSending).begin(envelope, rtr, &m)
			return
		}
		o.history.ReceiverCame(selector.OnTime, 0)
	case p.credit < len(o.buf):
		o.newSending(deferredSending).deferPayload(envelope)
		return
	case o.kind == syncSendOp:
		o.newSending(syncSending)
		envelope.Flags = wire.Sync
		p.sendEager(envelope, o.buf)
		return
	}
	p.sendEager(envelope, o.buf)
	o.finishSend(wire.Eager)
}

// countEnvelope numbers an envelope that is about to enter the channel.
func (p *peer) countEnvelope(envelope wire.Envelope) {
	p.envelopes--
	p.offers.Number(envelope.Context, envelope.Tag)
}

// sendEager sends a message with its bytes, on credit.
func (p *peer) sendEager(envelope wire.Envelope, data []byte) {
	p.countEnvelope(envelope)
	p.credit -= len(data)
	if len(data) > p.wholeLimit() {
		p.sendInPieces(envelope, data)
		return
	}
	envelope.Put(&p.engine.envelope)
	p.send(p.engine.envelope[:], data)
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
