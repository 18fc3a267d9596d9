package core

import (
	"time"

	"github.com/tryst/tryst/internal/core/match"
	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/wire"
)

// Most small receives want the very next record from their peer. Where the link has a
// shortcut, they look out for that for a moment and take it themselves, with no waiter and
// no progress loop. Any other record is delivered, and the receive goes on in the usual way.

const (
	// takeRounds of looking take a few microseconds.
	takeRounds = 1024
	// A receive that has caught up with a stream pauses once for each receive behind it, up to
	// maxLag. Reading a line just as it is written would slow the sender for every record.
	maxLag = 32
)

// recvAtOnce is the whole of a blocking receive that needs no op. It returns the
// message's length, or false if it has received nothing.
func (b *mailbox) recvAtOnce(src, tag int, buf Buffer) (length int, ok bool) {
	p := b.comm.usualPeer(src, tag)
	if p == nil || p.shortcut == nil || !p.needsNoOffer(len(buf.Bytes)) || !p.engine.calm() {
		return 0, false
	}
	if b.posted.Len()|b.unexpected.Len() != 0 {
		if key := (match.Key{Source: int32(p.rank), Tag: int32(tag)}); b.posted.Takes(key) || b.unexpected.Find(key) != nil {
			return 0, false
		}
	}
	return p.take(wire.Envelope{Context: b.context, Tag: uint32(tag)}, buf, 0)
}

// finishAtOnce is the same for a request that is pending, in an engine that is calm. The
// caller will wait for so many more behind it.
func (o *op) finishAtOnce(behind int) bool {
	p, box := o.peer, o.box
	if !box.posted.IsNext(&o.posted) || p.shortcut == nil || !o.plain() {
		return false
	}
	length, ok := p.take(wire.Envelope{Context: box.context, Tag: uint32(o.tag)}, Buffer{o.buf, o.shift}, behind)
	if ok {
		box.posted.Remove(&o.posted)
		o.status = Status{Source: o.rank, Tag: o.tag, Count: length >> (o.shift & 63)}
		o.markDone()
	}
	return ok
}

// calm reports whether nothing but the transports needs the caller's attention.
func (e *Engine) calm() bool {
	return e.driver == nil && e.waking|e.circling|e.parked.Len()|e.timedOps|len(e.dirty) == 0 && !e.listening && !e.hasChores()
}

// take copies p's next record to buf, if that comes soon, has this envelope and fits.
func (p *peer) take(envelope wire.Envelope, buf Buffer, behind int) (length int, ok bool) {
	record, ask := p.shortcut.Next()
	if record == nil && ask {
		record = p.lookOut(takeRounds, behind)
	}
	if record == nil {
		return 0, false
	}
	raceSync()
	length = len(record) - wire.EnvelopeSize
	if !envelope.Heads(record) || length > len(buf.Bytes) || length&(1<<(buf.Shift&63)-1) != 0 {
		p.Deliver(record)
		return 0, false
	}
	if data := record[wire.EnvelopeSize:]; length < cpu.MinVectorCopy {
		copy(buf.Bytes, data)
	} else {
		cpu.Copy(buf.Bytes, data)
	}
	p.seen++
	p.repay(length, 1)
	return length, true
}

// lookOut returns p's next record if the shortcut gives it within some rounds.
func (p *peer) lookOut(rounds, behind int) (record []byte) {
	e := p.engine
	for range min(behind, maxLag) {
		cpu.Relax()
	}
	if e.pace.crowded > 0 {
		return p.yieldForNext()
	}
	for ask := true; ask && rounds > 0 && e.contenders.Load() == 0; rounds-- {
		record, ask = p.shortcut.Next()
	}
	return record
}

// yieldForNext is how to look out for a record when threads outnumber CPUs.
func (p *peer) yieldForNext() (record []byte) {
	e, yields := p.engine, 0
	start := e.now()
	for ask := true; ask && yields < yieldsPerLook && e.contenders.Load() == 0; yields++ {
		e.machine.YieldThread()
		record, ask = p.shortcut.Next()
	}
	if e.now()-start < time.Duration(yields)*contendedYield {
		e.pace.crowded = max(0, e.pace.crowded-yields)
	} else {
		e.pace.crowded = crowdedYields
	}
	return record
}

// endAtOnce ends the leading requests that succeed without an await, and returns their number.
func (e *Engine) endAtOnce(requests []Request) int {
	calm := e.calm()
	for i, r := range requests {
		switch o := r.op; {
		case o == nil:
		case o.engine != e || r.ended() || !o.plain():
			return i
		case o.done || calm && e.contenders.Load() == 0 && o.finishAtOnce(len(requests)-1-i):
			e.recycle(o)
		default:
			return i
		}
	}
	return len(requests)
}
