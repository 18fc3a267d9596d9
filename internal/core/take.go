package core

import (
	"math"

	"github.com/tryst/tryst/internal/core/match"
	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

// On shared memory and RDMA most small messages come within a moment of their receive. So a call first watches
// for the next record itself, with no waiter and no rounds of progress. If that is the message of a
// blocking receive, the call needs no op either.

// next returns the next record from p, or from any peer if p is nil, if it comes soon. While other goroutines
// are parked it watches for their records too, so the record may be another peer's. It never releases the
// lock, so what its caller has seen of the queues still holds.
func (e *Engine) next(p *peer) (*peer, []byte) {
	reader, link := e.reader, transport.Link(nil)
	if p != nil {
		reader, link = p.reader, p.link
	}
	if reader == nil || p != nil && p.fastPath == nil || !e.sched.Calm() || len(e.dirty) > 0 || e.hasChores() {
		return nil, nil
	}
	if e.sched.Parked() {
		if len(e.sources) > 1 {
			return nil, nil
		}
		link = nil
		e.sched.StandIn()
	}
	to, record, more := reader.Next(link, e.sched.Looks())
	if more && e.sched.YieldThread() {
		to, record, _ = reader.Next(link, 1)
	}
	if record == nil {
		return nil, nil
	}
	transport.RaceSync()
	return to.(*peer), record
}

// take is the whole of a blocking receive or probe whose message is the next record. It reports false,
// having received nothing, in any other case.
func (b *mailbox) take(kind opKind, src, tag int, buf Buffer) (status Status, ok bool) {
	c, key := b.comm, match.Key{Source: match.Any, Tag: int32(max(tag, match.Any))}
	c.engine.sched.Receiving()
	var p *peer
	if src != AnySource {
		if p = c.usualPeer(src, 0); p == nil {
			return status, false
		}
		key.Source = int32(p.rank)
	}
	// Watching would delay the RTR of a long message, so a long buffer watches only if its last message was short.
	if c.halted || uint(tag) > math.MaxInt32 && tag != AnyTag || len(buf.Bytes) > smallLimit && !b.lastWhole || b.unexpected.Find(key) != nil {
		return status, false
	}
	named := p
	p, record := c.engine.next(named)
	if record == nil {
		return status, false
	}
	envelope, ok := wire.ParsePlain(record)
	length, got := len(record)-wire.EnvelopeSize, match.Key{Source: int32(p.rank), Tag: int32(envelope.Tag)}
	if !ok || p != named && (named != nil || p.job != c.job) || p.state != greeted || envelope.Context != b.context || tag != AnyTag && tag != int(envelope.Tag) ||
		length > len(buf.Bytes) && kind != probeOp || length&(1<<(buf.Shift&63)-1) != 0 || b.posted.Len() > 0 && b.posted.Takes(got) {
		p.Deliver(record)
		return status, false
	}
	if kind == probeOp {
		p.reader.Unread()
	} else {
		if data := record[wire.EnvelopeSize:]; length <= cpu.CacheLine {
			copy(buf.Bytes, data)
		} else {
			cpu.Copy(buf.Bytes, data)
		}
		p.seen++
		p.repay(length, 1)
	}
	if src == AnySource {
		src, _ = c.rankOf(p.rank)
	}
	return Status{Source: src, Tag: int(envelope.Tag), Count: length >> (buf.Shift & 63)}, true
}

// deliverNext delivers the record that next finds, and reports whether there was one.
func (e *Engine) deliverNext(from *peer) bool {
	p, record := e.next(from)
	if record != nil {
		p.Deliver(record)
	}
	return record != nil
}

// watch delivers the records that come soon, until a small receive that is pending is done.
func (o *op) watch() {
	for range watchedRecords {
		if o.done || o.kind != recvOp || o.history != nil || o.observed || !o.engine.deliverNext(o.peer) {
			return
		}
	}
}

// watchedRecords bounds how long watch holds the lock.
const watchedRecords = 64
