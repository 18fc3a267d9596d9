package planned

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

const (
	// releasePatience is how long Release works on a transfer before it leaves the rest to
	// the background goroutine, whose waking would weigh on a shorter one.
	releasePatience = 250 * time.Microsecond
	// One message in timeEvery is timed, where reading two clocks would slow them all.
	timeEvery = 64
)

// outflow is the sender's side of a Channel.
type outflow struct {
	current  *slot    // the message under way
	target   uint16   // its slot at the receiver
	relaying bool     // the link has refused to move it
	grants   []uint16 // the receiver's vacant slots, for a direct channel with DropOldest
	away     int      // slots
	asked    bool     // NeedSlots has had no answer yet
}

func (ch *Channel) acquireEmpty(ctx context.Context) ([]byte, uint64, error) {
	for polled := false; ; polled = true {
		switch {
		case ch.barred != nil:
			return nil, 0, ch.refusal()
		case ch.ended != nil:
			return nil, 0, ch.ended
		case ch.held == ch.plan.Buffers:
		case len(ch.free) > 0:
			seq := ch.seq + uint64(ch.held)
			return ch.lend(ch.popFree()), seq, nil
		case ch.plan.DropOldest:
			ch.dropUnsent()
			continue
		case !polled:
			ch.rank.host.Poll()
			continue
		}
		if !ch.asked && ch.batched {
			ch.asked = true
			ch.post(wire.NeedSlots, nil)
		}
		if err := ch.wait(ctx); err != nil {
			return nil, 0, err
		}
	}
}

// dropUnsent frees the oldest message that is not under way. The spare slots see to it
// that there is one.
func (ch *Channel) dropUnsent() {
	n := ch.level.sends.First()
	for n.Value.channel != ch || n.Value == ch.current {
		n = n.Next()
	}
	ch.dequeue(n.Value)
	n.Value.state = vacant
	ch.free = append(ch.free, n.Value)
	ch.stats.Drops++
}

// sendFast is the whole of most short messages: one record, untimed, with nothing ahead of
// it and room in the link. It reports false for any other, which then starts from the beginning.
func (ch *Channel) sendFast(s *slot) bool {
	l := ch.link
	if !ch.plain || ch.seq%timeEvery == 0 || l.queued > 0 || l.isMetered(ch.level) || !l.peer.Up() {
		return false
	}
	body := s.bytes
	if ch.direct {
		m := &ch.move
		m.Write, m.Local, m.Remote, m.Offset, m.Done, body = true, body, ch.peerRegion, int(s.index)*ch.stride, 0, nil
		if l.peer.Link().Move(m) != transport.Finished {
			return false
		}
	}
	if !l.peer.Put(wire.WholeWord(s.index, ch.peerID), ch.seq, body) {
		return false
	}
	// Counting comes after the record has left, where the receiver does not wait for it.
	ch.seq++
	ch.stats.Messages++
	ch.sent(s)
	l.reportDue()
	return true
}

// send starts a message that the program has released.
func (ch *Channel) send(s *slot) {
	r, l := ch.rank, ch.link
	s.state, s.seq, s.released = outward, ch.seq, 0
	if ch.timeAll || ch.seq%timeEvery == 0 {
		s.released = r.sched.Now()
	}
	ch.seq++
	ch.stats.Messages++
	if l.isClear(ch.level) && ch.canBegin() && l.peer.Up() {
		ch.push(s)
		if s.state != outward {
			l.reportDue()
			return
		}
	}
	ch.enqueue(s, &ch.level.sends)

	r.sched.BeginCall()
	for deadline := r.sched.Now() + releasePatience; ch.queued > 0; r.sched.YieldLock() {
		// A goroutine that has been woken may need this processor, and then drives in turn.
		if worked := r.host.Progress(); ch.queued == 0 || r.sched.Waking() || !worked && !ch.moving || r.sched.Now() > deadline {
			break
		}
	}
	r.sched.EndCall()
	r.leaveSends()
}

// leaveSends keeps queued messages going when a goroutine returns to the program.
func (r *Rank) leaveSends() {
	if r.sends > 0 && r.sched.Unattended() {
		r.sched.Hurry()
	}
}

func (ch *Channel) needsGrants() bool { return ch.direct && ch.plan.DropOldest }

func (ch *Channel) canBegin() bool { return !ch.needsGrants() || len(ch.grants) > 0 }

// push does a step of sending s, the channel's oldest message, and reports whether it could.
func (ch *Channel) push(s *slot) (worked bool) {
	if ch.current == nil && !ch.begin(s) {
		return false
	}
	if ch.direct && !ch.relaying && ch.done < ch.share {
		outcome := ch.moveStep(s, ch.target, ch.share)
		ch.relaying = outcome == transport.Refused
		if ch.stopped || ch.done < ch.share {
			return outcome != transport.Retry
		}
		worked = true
	}
	piece := s.bytes[ch.done:min(ch.share, ch.done+ch.link.pieceLimit(ch.level))]
	if !ch.emit(s, piece) {
		return worked
	}
	ch.done += len(piece)
	if ch.done == ch.share {
		ch.sent(s)
	}
	return true
}

func (ch *Channel) begin(s *slot) bool {
	ch.target, ch.done, ch.relaying = s.index, 0, false
	if ch.needsGrants() {
		last := len(ch.grants) - 1
		ch.target, ch.grants = ch.grants[last], ch.grants[:last]
	} else if ch.share < ch.size {
		// An empty part sets the receiver copying its share.
		if !ch.emit(s, nil) {
			return false
		}
		ch.link.peer.Link().Flush()
	}
	ch.current = s
	return true
}

// emit sends the record that has the next piece of s, if there is room.
func (ch *Channel) emit(s *slot, piece []byte) bool {
	l := ch.link
	head := wire.ChannelHeader{
		Step: wire.Part, Metered: l.isMetered(ch.level), Slot: ch.target, Channel: ch.peerID,
		Seq: s.seq, Time: s.released, Offset: ch.done,
	}
	if (len(piece) == ch.size || ch.done == ch.size) && s.released == 0 {
		head.Step = wire.Whole
	}
	encoded := head.Put(&ch.rank.head)
	if head.Metered && l.unacknowledged >= meterWindow || !l.peer.TrySend(encoded, piece) {
		return false
	}
	l.spent += len(encoded) + len(piece)
	if head.Metered {
		l.unacknowledged += len(encoded) + len(piece)
	}
	return true
}

func (ch *Channel) sent(s *slot) {
	ch.current = nil
	if ch.plan.DropOldest {
		s.state, ch.free = vacant, append(ch.free, s)
	} else {
		s.state = away
		ch.away++
	}
	if s.node.Listed() {
		ch.dequeue(s)
		if ch.leaving {
			ch.settle()
		}
	}
}

func (ch *Channel) onFreed(indices []byte) error {
	if len(indices)%wire.SlotSize != 0 {
		return errs.ErrMalformed
	}
	for ; len(indices) > 0; indices = indices[wire.SlotSize:] {
		switch index := binary.LittleEndian.Uint16(indices); {
		case int(index) >= len(ch.slots):
			return errs.ErrMalformed
		case ch.needsGrants() && len(ch.grants) < len(ch.slots):
			ch.grants = append(ch.grants, index)
		case ch.slots[index].state == away:
			ch.slots[index].state, ch.free = vacant, append(ch.free, &ch.slots[index])
			ch.away--
		default:
			return errs.ErrMalformed
		}
	}
	ch.asked = false
	ch.wake()
	return nil
}
