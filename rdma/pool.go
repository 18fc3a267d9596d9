package rdma

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/transport"
)

const (
	// A packet is what one request carries: a header, and then records, each after its length.
	headerSize = eager.PacketHeader
	lengthSize = 4
	// slotSize holds the longest record, in whole cache lines.
	slotSize  = (headerSize + lengthSize + transport.MinRecord + 63) &^ 63
	sendSlots = 128
	growSlots = 16
)

// A share divides a resource among links. A stopped peer keeps what its link
// holds, so every link is entitled to one unit, and none may take more than
// about half of the spare ones.
type share struct{ spare int }

func (s *share) allows(held int) bool { return held == 0 || held <= s.spare }

func (s *share) take(held *int) {
	if *held > 0 {
		s.spare--
	}
	*held++
}

func (s *share) give(held *int) {
	*held--
	if *held > 0 {
		s.spare++
	}
}

// A slab is a run of registered slots, outside Go's heap.
type slab struct {
	bytes  []byte
	memory cgo.Memory
}

type slot struct {
	bytes []byte
	addr  uint64
	key   uint32
}

func newSlab(device cgo.Device, slots int, access cgo.Access) (*slab, error) {
	// The pages of a shared mapping are never copied on write, after a fork or from the
	// zero page, so the device and the CPU always see the same ones.
	bytes, err := unix.Mmap(-1, 0, slots*slotSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	s := &slab{bytes: bytes}
	if err := device.Register(&s.memory, bytes, access); err != nil {
		return nil, errors.Join(err, unix.Munmap(bytes))
	}
	return s, nil
}

func (s *slab) slot(i int) slot {
	start := i * slotSize
	return slot{s.bytes[start : start+slotSize], s.memory.Addr + uint64(start), s.memory.LocalKey}
}

func (s *slab) close(device cgo.Device) error {
	if err := device.Deregister(&s.memory); err != nil {
		return err
	}
	return unix.Munmap(s.bytes)
}

// A pool lends the slots that packets are sent from. It grows only to give each
// link the one that it is entitled to, so by one slot a link at most.
type pool struct {
	device cgo.Device
	share  share
	slabs  []*slab
	free   []*slot
}

func (p *pool) grow(slots int) error {
	s, err := newSlab(p.device, slots, 0)
	if err != nil {
		return err
	}
	p.slabs = append(p.slabs, s)
	for i := range slots {
		p.free = append(p.free, new(s.slot(i)))
	}
	return nil
}

func (p *pool) size() (slots int) {
	for _, s := range p.slabs {
		slots += len(s.bytes) / slotSize
	}
	return slots
}

// take lends a slot to a link that holds *held of them, or returns nil.
func (p *pool) take(held *int) *slot {
	if !p.share.allows(*held) {
		return nil
	}
	if len(p.free) == 0 && (*held > 0 || p.grow(growSlots) != nil) {
		return nil
	}
	p.share.take(held)
	s := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	return s
}

func (p *pool) give(s *slot, held *int) {
	p.share.give(held)
	p.free = append(p.free, s)
}

func (p *pool) close() error {
	var errs []error
	for _, s := range p.slabs {
		errs = append(errs, s.close(p.device))
	}
	p.slabs, p.free = nil, nil
	return errors.Join(errs...)
}
