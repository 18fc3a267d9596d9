package planned

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/planned/admission"
	"github.com/tryst/tryst/internal/sys/arena"
)

const (
	maxBuffers = 65_000  // a slot's index has 16 bits
	maxMessage = 1 << 44 // bytes; more than any machine admits, and too few to overflow
	// The channels on a node may take one part in memoryShare of its memory.
	memoryShare = 4
)

// weigh objects if the channels of the communicator's ranks on this node take too much of it.
func (t *commit) weigh() error {
	var total int
	var largest *Channel
	t.locked(func() { total = t.rank.bytes })
	for _, ch := range t.ends {
		if ch.plan.Buffers > maxBuffers {
			t.object(errs.ErrLimit, "%v does not fit: it has %d buffers, and the most is %d", ch, ch.plan.Buffers, maxBuffers)
			continue
		}
		total = min(total+ch.blockSize(), maxMessage)
		if largest == nil || ch.blockSize() > largest.blockSize() {
			largest = ch
		}
	}
	le := binary.LittleEndian
	own := le.AppendUint64(le.AppendUint64(nil, t.group.Node()), uint64(total))
	var parts collective.Parts
	if err := collective.Allgather(t.group.Fresh(), own, parts.Make); err != nil {
		return err
	}
	total = 0
	for rank := range t.comm.Size() {
		part := parts.Of(rank)
		if len(part) != len(own) {
			return notInCommit(rank)
		}
		if le.Uint64(part) == t.group.Node() {
			total += int(min(le.Uint64(part[8:]), maxMessage))
		}
	}
	if limit := arena.MachineMemory() / memoryShare; largest != nil && total > limit {
		t.object(errs.ErrLimit, "%v does not fit: it takes %d bytes at each end, and all channels on the node of rank %d may take %d",
			largest, largest.blockSize(), t.comm.Rank(), limit)
	}
	return nil
}

// admit objects if the links cannot meet the periods and deadlines.
func (t *commit) admit() error {
	if err := t.measureLinks(); err != nil || len(t.ends) == 0 {
		return err
	}
	var load []admission.Channel
	t.locked(func() { load = t.load() })
	if err := admission.Check(load); err != nil {
		t.object(errs.ErrLimit, "on rank %d, %v", t.comm.Rank(), err)
	}
	return nil
}

// load returns what the links would have to carry: the rank's open channels, then the new.
func (t *commit) load() (channels []admission.Channel) {
	open := slices.DeleteFunc(t.rank.linkedChannels(), func(ch *Channel) bool { return ch.committing || ch.leaving })
	links := map[*Link]*admission.Link{}
	for _, ch := range append(open, t.ends...) {
		if links[ch.link] == nil {
			links[ch.link] = ch.link.forAdmission()
		}
		p := ch.plan
		channels = append(channels, admission.Channel{
			Name: ch.String(), Link: links[ch.link], Sending: ch.sending, Size: ch.size,
			Buffers: p.Buffers, Priority: p.Priority, Period: p.Period, Deadline: p.Deadline, DropOldest: p.DropOldest,
		})
	}
	return channels
}

func (l *Link) forAdmission() *admission.Link {
	traits := l.traits
	link := &admission.Link{
		Latency: l.clock.Latency(), Rate: cmp.Or(l.rate, traits.RelayRate, 1),
		Window: meterWindow, Step: max(traits.Chunk, topCopy),
	}
	if traits.Offloaded {
		link.Step = topDeviceStep
	}
	return link
}
