package planned

import (
	"cmp"
	"slices"

	"github.com/tryst/tryst/internal/core/clocksync"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

// An urgent message waits for the step under way, and for what the link has already
// taken. So every level but the top is metered: its steps are short, and little of it
// may be in the link.
const (
	meterWindow  = 128 << 10 // bytes of records that are not acknowledged, or in one step of a device
	meteredPiece = 32 << 10
	meteredCopy  = 64 << 10

	topCopy       = 256 << 10
	topDeviceStep = 4 << 20
)

// moveBit marks the ID of a channel's Move. The rest is the channel's id.
const moveBit = 1 << 63

// A Link is what the planned channels between this rank and one peer share.
type Link struct {
	rank     *Rank
	peer     Peer
	peerRank int // It is that in the world.
	traits   transport.Traits
	departed bool
	recent   *Channel // the last that a message came for
	levels   []*level // the most urgent first
	queued   int      // in all of them
	channels map[uint32]*Channel

	spent                int      // bytes sent or moved, ever
	unacknowledged, owed int      // bytes of metered records: ours, and the peer's
	landing              *Channel // whose message the bytes that are landing complete
	due                  *Channel // whose report of freed slots waits for a message to go with

	clock *clocksync.Estimate
	rate  float64 // The best that Commit has measured, in bytes per nanosecond; 0 until some channel has a period or a deadline.
}

// A level holds the transfers of one priority, oldest first.
type level struct {
	priority     int
	channels     int
	sends, pulls list.List[*slot]
}

// A transit is how far a channel has got with its transfers, which go one at a time, in steps.
type transit struct {
	queued  int // in the level
	done    int // bytes of the first of those
	move    transport.Move
	moving  bool // move has begun, and has to be finished
	pending bool // a device has it
}

func (l *Link) joinLevel(priority int) *level {
	i, found := slices.BinarySearchFunc(l.levels, priority, func(v *level, priority int) int { return cmp.Compare(priority, v.priority) })
	if !found {
		l.levels = slices.Insert(l.levels, i, &level{priority: priority})
	}
	l.levels[i].channels++
	return l.levels[i]
}

func (l *Link) leaveLevel(v *level) {
	v.channels--
	if v.channels == 0 {
		l.levels = slices.DeleteFunc(l.levels, func(other *level) bool { return other == v })
	}
}

func (l *Link) isMetered(v *level) bool { return v != l.levels[0] }

// isClear reports whether no message would go before a new one at v.
func (l *Link) isClear(v *level) bool {
	return l.queued == 0 || !slices.ContainsFunc(l.levels, func(other *level) bool {
		return other.priority >= v.priority && other.sends.Len() > 0
	})
}

func (l *Link) pieceLimit(v *level) int {
	if l.isMetered(v) {
		return min(l.traits.Chunk, meteredPiece)
	}
	return l.traits.Chunk
}

func (l *Link) moveLimit(v *level) int {
	switch metered, device := l.isMetered(v), l.traits.Offloaded; {
	case metered && device:
		return meterWindow
	case metered:
		return meteredCopy
	case device:
		return topDeviceStep
	}
	return topCopy
}

func (ch *Channel) enqueue(s *slot, queue *list.List[*slot]) {
	queue.Push(&s.node)
	ch.countQueued(1)
	ch.link.peer.MarkBusy()
}

func (ch *Channel) dequeue(s *slot) {
	s.node.Remove()
	ch.countQueued(-1)
}

func (ch *Channel) countQueued(n int) {
	ch.queued += n
	ch.link.queued += n
	*ch.rank.transfers += n
	if ch.sending {
		ch.rank.sends += n
	}
}

// Idle reports whether no transfer is queued. A nil Link has none.
func (l *Link) Idle() bool { return l == nil || l.queued == 0 }

// Advance does a step of the most urgent transfer in each direction.
func (l *Link) Advance() (worked bool) {
	for start := l.spent; l.spent-start < meteredPiece; worked = true {
		if s := l.nextSend(); s == nil || !s.channel.push(s) {
			break
		}
	}
	for _, v := range l.levels {
		if n := v.pulls.First(); n != nil {
			return n.Value.channel.pull(n.Value) || worked
		}
	}
	return worked
}

func (l *Link) nextSend() *slot {
	for _, v := range l.levels {
		for n := v.sends.First(); n != nil; n = n.Next() {
			if ch := n.Value.channel; ch.current != nil || ch.canBegin() {
				return n.Value
			}
		}
	}
	return nil
}

// moveStep copies some of the bytes of s before end, to or from the peer's slot.
func (ch *Channel) moveStep(s *slot, peerSlot uint16, end int) transport.Outcome {
	l, m := ch.link, &ch.move
	if !ch.moving {
		ch.moving = true
		*m = transport.Move{
			Write: ch.sending, Local: s.bytes[ch.done:min(end, ch.done+l.moveLimit(ch.level))],
			Remote: ch.peerRegion, Offset: int(peerSlot)*ch.stride + ch.done, ID: moveBit | uint64(ch.id),
		}
		l.spent += len(m.Local)
	}
	if ch.pending {
		return transport.Retry
	}
	if ch.done == end {
		ch.moving = false // a device has finished the last step
		return transport.Finished
	}
	outcome := l.peer.Link().Move(m)
	switch outcome {
	case transport.Pending:
		ch.pending = true
		l.peer.MarkDirty()
	case transport.Finished:
		ch.moved(len(m.Local))
	case transport.Refused:
		ch.moved(m.Done)
	case transport.Advanced, transport.Retry:
	}
	return outcome
}

// moved ends a step, with n bytes in place.
func (ch *Channel) moved(n int) {
	ch.moving, ch.pending = false, false
	ch.done += n
	if ch.stopped {
		ch.stop()
	}
}

// Moved takes the end of a Move, and reports whether that was a channel's.
func (l *Link) Moved(m *transport.Move) bool {
	if m.ID&moveBit == 0 {
		return false
	}
	l.channels[uint32(m.ID)].moved(len(m.Local))
	return true
}

// post sends a record about ch, unless its last has gone.
func (ch *Channel) post(step wire.Step, body []byte) {
	if head := (wire.ChannelHeader{Step: step, Channel: ch.peerID}); !ch.saidShut {
		ch.link.peer.Send(head.Put(&ch.rank.head), body)
	}
}
