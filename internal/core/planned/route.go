package planned

import (
	"errors"
	"fmt"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

const (
	// mappedInline is the longest message that goes in its record where memory is shared.
	mappedInline = 512
	// From sharedCopy on, each end copies half of such a message.
	sharedCopy = 32 << 10
	// From timedSize on, reading two clocks is nothing beside the transfer.
	timedSize = 256 << 10

	// Freed slots are reported before they make up this many bytes, since a sender
	// that cycles through more loses its caches. Elsewhere a record costs more.
	mappedBatchBytes = 16 << 10
	batchBytes       = 512 << 10
	maxBatch         = 1024

	// With DropOldest, one slot more is under way, and one may wait beside Buffers in hand.
	spareSlots = 2
	warmStep   = 1 << 20
)

// A route is how a channel's bytes travel. Both ends work out the same.
//
// A short message, and any message on a link that cannot expose the buffers, travels in the record
// that announces it. The sender moves a longer one straight into the receiver's slot, by a copy or
// an RDMA write. Commit exposes the slots once. A device may still register a sender's again, on a
// second port or past the budget of its cache.
type route struct {
	region, peerRegion wire.Region
	direct             bool // by Move, rather than in records
	share              int  // the sender moves the bytes before this, and the receiver the rest
	timeAll            bool
	plain              bool // a message takes one record, and as a rule is untimed
	batch              int  // of freed slots, that the receiver reports at once
	batched            bool // Freed slots are reported in batches; a sender with none asks for them.
}

func (ch *Channel) slotCount() int {
	if ch.plan.DropOldest {
		return ch.plan.Buffers + spareSlots
	}
	return ch.plan.Buffers
}

func (ch *Channel) blockSize() int {
	return ch.slotCount() * ((ch.size + cpu.CacheLine - 1) &^ (cpu.CacheLine - 1))
}

// allocate makes the slots, and exposes them unless records will carry every message.
func (ch *Channel) allocate() error {
	r, l := ch.rank, ch.link
	if !ch.linked || !l.peer.Up() {
		return errors.New("the link is down")
	}
	block, err := r.memory.Alloc(ch.blockSize())
	if err != nil {
		return err
	}
	r.bytes += len(block)
	ch.block, ch.stride, ch.slots = block, len(block)/ch.slotCount(), make([]slot, ch.slotCount())
	for i := len(ch.slots) - 1; i >= 0; i-- {
		s := &ch.slots[i]
		s.bytes, s.index, s.channel, s.node.Value = block[i*ch.stride:][:ch.size:ch.size], uint16(i), ch, s
		ch.free, ch.grants = append(ch.free, s), append(ch.grants, s.index)
	}
	ch.level, ch.waiters = ch.link.joinLevel(ch.plan.Priority), make([]*sched.Waiter, 0, 1)
	ch.late = fmt.Errorf("%w: a message took more than %v on %v", errs.ErrLate, ch.plan.Deadline, ch)

	// A sender's too: the receiver may copy from it, and a device has it registered from now on.
	if ch.size > selector.SmallLimit || l.traits.Maps && ch.size > mappedInline {
		ch.region = l.peer.Link().Expose(block, !ch.sending)
	}
	return nil
}

func (ch *Channel) chooseRoute(peerRegion wire.Region) {
	if ch.block == nil {
		return
	}
	traits := &ch.link.traits
	mapped, whole := traits.Maps, uint64(len(ch.block))
	source, target := peerRegion, ch.region
	if ch.sending {
		source, target = target, source
	}
	ch.peerRegion, ch.direct, ch.share = peerRegion, target.Len == whole, ch.size
	if ch.direct && mapped && source.Len == whole && ch.size >= sharedCopy && !ch.plan.DropOldest {
		ch.share = ch.size / 2 &^ (cpu.CacheLine - 1)
	}
	ch.timeAll = ch.plan.Period > 0 || ch.plan.Deadline > 0 || ch.size >= timedSize
	copied := mapped && !traits.Offloaded && !ch.plan.DropOldest // at once, and to the slot of the same index
	ch.plain = !ch.timeAll && ch.size <= traits.Chunk && ch.share == ch.size && (!ch.direct || copied)

	bytes := batchBytes
	if mapped {
		bytes = mappedBatchBytes
	}
	ch.batch, ch.batched = 1, !ch.plan.DropOldest && ch.plan.Buffers > 1 && ch.size < bytes
	if ch.batched {
		ch.batch = min(ch.plan.Buffers/2, bytes/ch.size, maxBatch)
	}
	ch.freed = make([]byte, 0, (ch.batch+1)*wire.SlotSize)
}

// warm takes the page faults that the first transfers would, in the peer's block too.
// It reports false if the receiver cannot reach its share of the messages.
func (ch *Channel) warm() bool {
	l := ch.link
	for from := 0; from < len(ch.block) && ch.linked && l.peer.Up(); from += warmStep {
		local := ch.block[from:min(from+warmStep, len(ch.block))]
		clear(local)
		if l.traits.Maps && !l.traits.Offloaded && (ch.sending && ch.direct || ch.share < ch.size) {
			m := transport.Move{Write: ch.sending, Local: local, Remote: ch.peerRegion, Offset: from}
			if l.peer.Link().Move(&m) == transport.Refused && !ch.sending {
				return false
			}
		}
		ch.rank.sched.YieldLock()
	}
	return true
}

func (ch *Channel) unexpose() {
	if ch.region.Len != 0 {
		ch.link.peer.Link().Unexpose(ch.region)
		ch.region = wire.Region{}
	}
}
