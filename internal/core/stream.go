package core

import (
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// Package netconn must be able to give up a call at any moment, so it cannot let a peer know of its
// caller's buffer. These calls copy a message at once, or do nothing.

// StreamPiece is the longest such message. With its heads it fits one TCP segment on loopback.
const StreamPiece = 60 << 10

// SendSome sends the start of data as one eager message, and returns its length. That is 0 if a send
// would have to wait, or would fail.
func (c *Comm) SendSome(dst, tag int, data []byte) int {
	e := c.engine
	e.sched.Lock()
	defer e.unlock()
	if len(data) <= smallLimit && c.messages.sendFast(dst, tag, data) {
		return len(data)
	}
	p := c.usualPeer(dst, tag)
	if p == nil {
		return 0
	}
	n := min(len(data), p.traits.Chunk, p.traits.EagerLimit, StreamPiece)
	if p.credit < n || p.envelopes == 0 {
		e.poll()
	}
	if c.usualPeer(dst, tag) == nil || p.credit < n || p.waiting.Len() > 0 || !p.canSend() || !p.hasSentAll() {
		return 0
	}
	envelope := wire.Envelope{Context: c.messages.contextAt(dst), Tag: uint32(tag)}
	envelope.Put(&e.spare.envelope)
	switch {
	case n > p.wholeLimit():
		p.sendInPieces(envelope, data[:n])
	case !p.trySend(e.spare.envelope[:], data[:n]):
		return 0
	}
	p.countEnvelope(envelope)
	p.credit -= n
	c.messages.count(rendezvous.Eager)
	return n
}

// RecvHere receives the message that a Probe has just seen, and reports false if its bytes are still with its sender.
func (c *Comm) RecvHere(src, tag int, buf []byte) bool {
	e := c.engine
	e.sched.Lock()
	defer e.unlock()
	_, received := c.messages.take(recvOp, src, tag, Buffer{Bytes: buf})
	if received || c.halted {
		return received
	}
	o := e.newOp(recvOp, &c.messages, src, tag, Buffer{Bytes: buf})
	o.peer = c.introduce(src)
	entry := c.messages.unexpected.Find(o.key())
	received = entry != nil && entry.Owner.state == whole
	if received {
		entry.Owner.meet(o)
	}
	_, _ = o.release() // The caller has seen that it fits.
	return received
}
