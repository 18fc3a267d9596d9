package planned

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

// catchUpRounds bounds the progress that Acquire makes to find the newest messages.
const catchUpRounds = 64

var errUnmapped = errors.New("cannot map the sender's buffers")

// inflow is the receiver's side of a Channel.
type inflow struct {
	filling    *slot // the message that the sender is at work on
	ready      list.List[*slot]
	freed      []byte // the body of the next Freed
	needsSlots bool   // the sender waits for that
	next       uint64 // the seq that Acquire gives next, unless there is a gap

	timed        uint64 // messages
	totalLatency float64
	late         error // made once, as a miss must not allocate
}

func (ch *Channel) acquireFull(ctx context.Context) ([]byte, uint64, error) {
	if ch.plan.DropOldest {
		ch.catchUp()
	} else if ch.ready.Len() == 0 && ch.ended == nil {
		ch.link.reportDue()
		ch.watch()
	}
	for ch.barred != nil || ch.ready.Len() == 0 || ch.held == ch.plan.Buffers {
		if ch.barred != nil {
			return nil, 0, ch.refusal()
		}
		if ch.ended != nil && ch.ready.Len() == 0 && ch.queued == 0 {
			return nil, 0, ch.ended
		}
		if err := ch.wait(ctx); err != nil {
			return nil, 0, err
		}
	}
	s := ch.ready.First().Value
	s.node.Remove()
	ch.stats.Messages++
	ch.stats.Drops += s.seq - ch.next
	ch.next = s.seq + 1
	if s.released != 0 && ch.isLate(s) {
		ch.stats.Misses++
		ch.recycle(s)
		ch.settle()
		return nil, s.seq, ch.late
	}
	if ch.ended != nil {
		ch.wake() // others may have waited only for this message to be taken
	}
	return ch.lend(s), s.seq, nil
}

// catchUp takes in what waits in the link, which may displace older messages.
func (ch *Channel) catchUp() {
	r := ch.rank
	for i := 0; i < catchUpRounds && ch.barred == nil; i++ {
		if before := ch.seq; !r.host.Poll() || ch.seq == before && ch.filling == nil {
			return
		}
		r.sched.YieldLock()
	}
}

// isLate records the latency of s, and reports whether that is past the deadline however wrong
// the clocks are. After a long silence their drift alone would cost a message.
func (ch *Channel) isLate(s *slot) bool {
	now := ch.rank.sched.Now()
	latency := max(0, now-ch.link.clock.Local(s.released))
	ch.timed++
	ch.totalLatency += float64(latency)
	ch.stats.MaxLatency = max(ch.stats.MaxLatency, latency)
	ch.rank.clocks.Refresh(ch.link.peerRank, ch.link.clock, now)
	return ch.plan.Deadline > 0 && latency-ch.link.clock.Uncertainty(now) > ch.plan.Deadline
}

// picksSlots reports whether the receiver, not the sender, says where a message goes.
func (ch *Channel) picksSlots() bool { return ch.plan.DropOldest && !ch.direct }

// recycle lets s be filled again.
func (ch *Channel) recycle(s *slot) {
	s.state = vacant
	switch {
	case ch.picksSlots():
		ch.free = append(ch.free, s)
	case !ch.leaving:
		ch.freed = binary.LittleEndian.AppendUint16(ch.freed, s.index)
		switch freed := len(ch.freed) / wire.SlotSize; {
		case freed < ch.batch && !ch.needsSlots:
		case freed == ch.batch && ch.batched && !ch.needsSlots && ch.ready.Len() == 0 && ch.link.due == nil:
			ch.link.due = ch // a reply may follow, and should neither wait for the report nor cost a write more
		default:
			ch.reportFreed()
		}
	}
}

func (l *Link) reportDue() {
	if l.due != nil {
		l.due.reportFreed()
	}
}

func (ch *Channel) onNeedSlots() {
	ch.needsSlots = true
	if len(ch.freed) > 0 {
		ch.reportFreed()
	}
}

func (ch *Channel) reportFreed() {
	ch.post(wire.Freed, ch.freed)
	ch.freed, ch.needsSlots = ch.freed[:0], false
	if ch.link.due == ch {
		ch.link.due = nil
	}
}

// arriveFast is all that most short messages need. It reports false, having done nothing,
// for any other record.
func (ch *Channel) arriveFast(record []byte) bool {
	index, ok := wire.ParseWhole(record, ch.id, ch.seq)
	if !ok || int(index) >= len(ch.slots) || ch.filling != nil || ch.share < ch.size || ch.stopped || ch.plan.DropOldest {
		return false
	}
	s, body := &ch.slots[index], record[wire.WholeSize:]
	if s.state != vacant || len(body) != ch.size && len(body) != 0 {
		return false
	}
	cpu.Copy(s.bytes, body)
	s.state, s.seq, s.released = inward, ch.seq, 0
	ch.seq++
	ch.ready.Push(&s.node)
	ch.wake()
	return true
}

// place returns where the length bytes after head belong, or nil if none are due there.
func (ch *Channel) place(head *wire.ChannelHeader, length int) []byte {
	if head.Offset > ch.share || length > ch.share-head.Offset || ch.filling == nil && !ch.claimSlot(head) || head.Seq != ch.filling.seq {
		return nil
	}
	return ch.filling.bytes[head.Offset:][:length]
}

// claimSlot finds the slot of a new message.
func (ch *Channel) claimSlot(head *wire.ChannelHeader) bool {
	var s *slot
	switch {
	case head.Seq < ch.seq || head.Seq > ch.seq && !ch.plan.DropOldest:
		return false
	case ch.picksSlots():
		s = ch.popFree() // the spare slots see to it that there is one
	case int(head.Slot) < len(ch.slots) && ch.slots[head.Slot].state == vacant:
		s = &ch.slots[head.Slot]
	default:
		return false
	}
	s.state, s.seq, s.released, s.missing = inward, head.Seq, head.Time, 1
	ch.filling, ch.seq = s, head.Seq+1
	*ch.rank.transfers++
	if ch.share < ch.size {
		s.missing++
		if !ch.stopped {
			ch.enqueue(s, &ch.level.pulls)
		}
	}
	return true
}

// filled is told that the sender's share of a message is in place.
func (ch *Channel) filled() {
	s := ch.filling
	ch.abandonFilling()
	ch.partArrived(s)
}

func (ch *Channel) abandonFilling() {
	if ch.filling != nil {
		ch.filling = nil
		*ch.rank.transfers--
	}
}

// pull does a step of copying the receiver's share of s, and reports whether it could.
func (ch *Channel) pull(s *slot) (worked bool) {
	ch.done = max(ch.done, ch.share)
	outcome := ch.moveStep(s, s.index, ch.size)
	switch {
	case ch.stopped:
	case outcome == transport.Refused:
		ch.ended = (&errs.Departure{Cause: errUnmapped}).Of(ch.peerRank())
		ch.stop()
	case ch.done == ch.size:
		ch.done = 0
		ch.dequeue(s)
		ch.partArrived(s)
		if ch.leaving {
			ch.settle()
		}
	}
	return outcome != transport.Retry
}

func (ch *Channel) partArrived(s *slot) {
	s.missing--
	if s.missing > 0 {
		return
	}
	if ch.stopped {
		ch.recycle(s)
		return
	}
	ch.ready.Push(&s.node)
	for ch.plan.DropOldest && ch.ready.Len() > max(1, ch.plan.Buffers-ch.held) {
		ch.recycle(ch.ready.Pop())
	}
	ch.wake()
}
