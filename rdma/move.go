package rdma

import (
	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

// The local side of a Move is registered in pieces, so that registering one
// overlaps the transfer of another and little memory is locked at a time.
const (
	maxPiece = 1 << 20
	// minPiece is the size below which relaying beats trying a smaller piece.
	minPiece = 64 << 10
	// moveWindow is how many bytes in flight stop a link from posting more.
	moveWindow = 4 * maxPiece
)

type registration = cgo.Memory

// A registry registers memory for one transfer, and recycles the bookkeeping.
type registry struct {
	device cgo.Device
	idle   []*cgo.Memory
	stuck  []*cgo.Memory // could not be deregistered, so they stay pinned
	err    error         // why

	exposed       map[uint32]*registration
	registrations uint64
}

func newRegistry(device cgo.Device, _ port) registry {
	return registry{device: device, exposed: map[uint32]*registration{}}
}

func (r *registry) count(counters map[string]uint64) {
	counters["rdma.registrations"] += r.registrations
}

func (r *registry) close() error { return r.err }

// register returns nil if the device cannot have buf: it is past the
// locked-memory limit, say, or in a mapping that cannot be pinned.
func (r *registry) register(buf []byte, access cgo.Access) *cgo.Memory {
	if len(r.idle) == 0 {
		r.idle = append(r.idle, new(cgo.Memory))
	}
	memory := r.idle[len(r.idle)-1]
	if r.device.Register(memory, buf, access) != nil {
		return nil
	}
	r.idle = r.idle[:len(r.idle)-1]
	r.registrations++
	return memory
}

func (r *registry) release(memory *cgo.Memory) {
	if err := r.device.Deregister(memory); err != nil {
		r.stuck, r.err = append(r.stuck, memory), err
		return
	}
	r.idle = append(r.idle, memory)
}

func (l *link) Expose(buf []byte, writable bool) wire.Region {
	if len(buf) == 0 || l.err != nil {
		return wire.Region{}
	}
	// Asking for no write access is also what lets read-only mappings register.
	access := cgo.RemoteRead
	if writable {
		access = cgo.LocalWrite | cgo.RemoteWrite
	}
	memory := l.adapter.registry.register(buf, access)
	if memory == nil {
		return wire.Region{}
	}
	l.adapter.registry.exposed[memory.RemoteKey] = memory
	return wire.Region{Addr: memory.Addr, Len: uint64(len(buf)), Key: uint64(memory.RemoteKey)}
}

func (l *link) Revoke(region wire.Region) {
	key := uint32(region.Key)
	if memory := l.adapter.registry.exposed[key]; memory != nil && region.Len > 0 {
		delete(l.adapter.registry.exposed, key)
		l.adapter.registry.release(memory)
	}
}

// Move posts one piece of m.
func (l *link) Move(m *transport.Move) transport.Outcome {
	m.Mover = "rdma"
	rest := m.Local[m.Done:]
	switch {
	case len(rest) == 0:
		return transport.Finished
	case m.Remote == wire.Region{}:
		return transport.Refused
	case l.err != nil:
		return transport.Retry // Down is on its way
	case !l.hasRoom() || l.movingBytes >= moveWindow:
		l.Flush()
		return transport.Retry
	}

	op, access := cgo.Read, cgo.LocalWrite
	if m.Write {
		op, access = cgo.Write, 0
	}
	length := min(len(rest), l.maxPiece)
	memory := l.adapter.registry.register(rest[:length], access)
	if memory == nil && l.inFlight(m) {
		return transport.Retry // those pieces will give locked memory back
	}
	for memory == nil && length/2 >= minPiece {
		length /= 2
		memory = l.adapter.registry.register(rest[:length], access)
	}
	if memory == nil {
		return transport.Refused
	}

	last := length == len(rest)
	l.push(request{move: m, memory: memory, length: length, last: last}, cgo.Work{
		Op:         op,
		Buffer:     cgo.Buffer{Addr: memory.Addr, Length: uint32(length), Key: memory.LocalKey},
		RemoteAddr: m.Remote.Addr + uint64(m.Offset+m.Done),
		RemoteKey:  uint32(m.Remote.Key),
	})
	l.movingBytes += length
	m.Done += length
	l.Flush()
	if last {
		return transport.Pending
	}
	return transport.Advanced
}

func (l *link) inFlight(m *transport.Move) bool {
	for id := l.retired; id < l.queued; id++ {
		if l.ring[id%sendDepth].move == m {
			return true
		}
	}
	return false
}
