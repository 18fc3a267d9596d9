package core

import (
	"github.com/tryst/tryst/internal/core/match"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// Package netconn must be able to give up a call at any moment, so it cannot let a peer know of its
// caller's buffer. These calls copy a message at once, or do nothing.

// streamPiece is the longest such message. It amortises a system call, and a window has credit for four.
const streamPiece = 250 << 10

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
	n := min(len(data), p.traits.Chunk, streamPiece)
	if p.credit < n || p.envelopes == 0 {
		e.poll()
		n = min(n, max(p.credit, smallLimit))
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

// RecvSome fills buf from the message that a Probe has just seen, which is at least as long. What is left
// of the message stays for the next receive. It reports false if the bytes cannot be had at once.
func (c *Comm) RecvSome(src, tag int, buf []byte) bool {
	e := c.engine
	e.sched.Lock()
	defer e.unlock()
	_, received := c.messages.take(recvOp, src, tag, Buffer{Bytes: buf})
	if received || c.halted {
		return received
	}
	entry := c.messages.unexpected.Find(match.Key{Source: c.members[src].world, Tag: int32(tag)})
	if entry == nil || entry.Owner.state != whole || entry.Owner.sync || entry.Owner.pulled {
		return false
	}
	m := entry.Owner
	m.length -= copy(buf, m.unread())
	if m.length == 0 {
		m.discard()
	}
	c.messages.lastWhole = true
	return true
}
