package core

import (
	"github.com/tryst/tryst/internal/cpu"
	"github.com/tryst/tryst/internal/match"
	"github.com/tryst/tryst/internal/wire"
)

// An expectation is a blocking receive that spins for a moment before it is posted.
// If the very next record is its message, that needs no op and no queue. Any other
// record ends it, and the receive then starts in the usual way, as if called later.
type expectation struct {
	peer     *peer // nil if there is none
	envelope wire.Envelope
	buf      Buffer
	length   int // of the message, once it has come
	met      bool
}

// recvAtOnce is the whole of most small receives. It returns the message's length,
// or false if it has received nothing.
func (b *mailbox) recvAtOnce(src, tag int, buf Buffer) (length int, ok bool) {
	e, p := b.comm.engine, b.comm.usualPeer(src, tag)
	if p == nil || p.state != greeted || !p.needsNoOffer(len(buf.Bytes)) || !e.calm() {
		return 0, false
	}
	if key := (match.Key{Source: int32(p.rank), Tag: int32(tag)}); b.posted.Takes(key) || b.unexpected.Find(key) != nil {
		return 0, false
	}
	x := &e.expected
	x.peer, x.envelope, x.buf, x.met = p, wire.Envelope{Context: b.context, Tag: uint32(tag)}, buf, false
	for range expectRounds {
		if e.poll() || e.contenders.Load() > 0 {
			break
		}
	}
	x.peer, x.buf.Bytes = nil, nil
	return x.length, x.met
}

// expectRounds of polling take a few microseconds on shared memory.
const expectRounds = 512

// calm reports whether nothing but the transports needs the caller's attention.
func (e *Engine) calm() bool {
	return e.driver == nil && e.waking|e.parked.Len()|e.pace.crowded|e.timedOps == 0 && !e.listening && !e.hasChores()
}

// meets ends the expectation, and reports whether the record was its message.
func (x *expectation) meets(from *peer, record []byte) bool {
	expected := from == x.peer && from.state == greeted && x.envelope.Heads(record)
	if x.peer = nil; !expected {
		return false
	}
	data := record[wire.EnvelopeSize:]
	if len(data) > len(x.buf.Bytes) || len(data)&(1<<x.buf.Shift-1) != 0 {
		return false
	}
	x.length, x.met = cpu.Copy(x.buf.Bytes, data), true
	from.seen++
	from.repay(len(data), 1)
	return true
}
