package core

import (
	"math"

	"github.com/tryst/tryst/internal/core/match"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

// usualPeer returns the peer of a call with no wildcard and nothing amiss, or nil.
func (c *Comm) usualPeer(rank, tag int) *peer {
	if uint(rank) >= uint(len(c.members)) || uint(tag) > math.MaxInt32 || c.halted {
		return nil
	}
	if m := &c.members[rank]; m.peer != nil && !m.left && m.peer.departure == nil {
		return m.peer
	}
	return nil
}

// startRecv begins a receive or a probe.
func (o *op) startRecv() {
	box := o.box
	if o.rank != AnySource {
		o.peer = box.comm.introduce(o.rank)
	}
	key := o.key()
	if len(o.buf) > smallLimit && (o.peer == nil || !o.peer.surelyWhole(len(o.buf))) {
		o.findHistory()
		o.relayChosen = false
	}
	if box.unexpected.Len() > 0 {
		if m := box.find(key); m != nil {
			m.meet(o)
			return
		}
	}
	if err := o.hopeless(); err != nil {
		o.finish(err)
		return
	}
	if o.peer != nil && o.peer.stalled {
		o.peer.want()
	}
	o.engine.reviewStallsSoon()
	if o.kind == probeOp {
		box.probes.Push(&o.queued)
		return
	}
	box.posted.Post(&o.posted, key)
	if o.history != nil && o.peer != nil && (o.history.UsesRTRs() || o.box.comm.job.forced != rendezvous.Auto || o.observed) {
		// An envelope that is already here makes an RTR pointless.
		o.engine.poll()
		if o.posted.Pending() && o.cause == nil {
			o.site.PostedEarly()
			o.sendRTR()
		}
	}
}

func (o *op) key() match.Key {
	key := match.Key{Source: match.Any, Tag: match.Any}
	if o.rank != AnySource {
		key.Source = int32(o.peer.rank)
	}
	if o.tag != AnyTag {
		key.Tag = int32(o.tag)
	}
	return key
}

// find returns the first unexpected message that a receive may take. AnySource passes over
// one that was lost with its sender, unless its send had completed.
func (b *mailbox) find(key match.Key) *message {
	for {
		entry := b.unexpected.Find(key)
		if entry == nil {
			return nil
		}
		if m := entry.Owner; m.state != lost || m.sent || key.Source != match.Any {
			return m
		}
		entry.Owner.discard()
	}
}

// hopeless returns the reason why no message can come for o, if there is one.
func (o *op) hopeless() error {
	c := o.box.comm
	if o.rank == AnySource {
		return c.checkOthersRemain()
	}
	if how := c.departureOf(o.rank); how != nil {
		return how.Of(o.rank)
	}
	return nil
}

// asReceiver describes a receive of length bytes to the selector.
func (o *op) asReceiver(length int) selector.Message {
	m := selector.Message{Size: length, Receiver: selector.Party{Compute: o.expectedCompute(), Shared: o.engine.shared(o.buf)}}
	o.advise(&m)
	return m
}

// preference returns the flags by which an RTR or CTS asks for a form of transfer.
func (o *op) preference(m *selector.Message) wire.Flags {
	if o.history == nil {
		return 0
	}
	if !o.relayChosen {
		o.relayChosen, o.useRelay = true, o.peer.costs.AskRelay(m, o.history)
	}
	if o.useRelay {
		return wire.Relay
	}
	return 0
}

// sendRTR sends an RTR for a receive that has just been posted, if that is both
// useful and safe. A buffer that may yet be replaced by a longer one is not offered.
func (o *op) sendRTR() {
	p, m := o.peer, o.asReceiver(len(o.buf))
	if p.state != greeted || p.rtrsOut == match.MaxRTRs || o.limit > len(o.buf) {
		return
	}
	form := o.preference(&m)
	if !p.costs.WantsRTR(&m, o.history, form == wire.Relay) {
		return
	}
	ahead, ok := o.box.posted.NoteRTR(&o.posted)
	if !ok {
		return
	}
	o.sentRTR = true
	p.rtrsOut++
	region, flags := p.expose(&o.region, o.buf, true)
	p.post(&wire.Control{
		Kind: wire.RTR, Flags: flags | form, Context: o.box.context, Tag: uint32(o.tag),
		Seq: p.seen, Offset: ahead, Length: len(o.buf), Compute: m.Receiver.Compute, Region: region,
	})
}

func (p *peer) onWithdrawn(answer *wire.Control) {
	box := p.job.mailbox(answer.Context)
	if box == nil {
		return
	}
	for _, o := range box.posted.Withdrawn(match.Key{Source: int32(p.rank), Tag: int32(answer.Tag)}) {
		o.finish(o.cause)
	}
	box.comm.forgetIfClosed()
}
