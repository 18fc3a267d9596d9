package shm

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

// A Region of Alloc memory has the arena's segment in its Key, in granules, and an
// offset in that as its Addr. Any other has an address, and the index of its pin.
const (
	mappedKey   = 1 << 63
	writableKey = 1 << 62
	fieldBits   = 31
	fieldMask   = 1<<fieldBits - 1

	// moveStep bounds the time that one Move holds the core's lock.
	moveStep = 1 << 20
	// maxMapped bounds our mappings of one peer's arena, which grows geometrically.
	maxMapped = 256
)

// pins keeps exposed buffers where their addresses say.
type pins struct {
	pinners []runtime.Pinner
	free    []uint64
}

func (p *pins) pin(buf []byte) (index uint64) {
	if len(p.free) == 0 {
		p.free = append(p.free, uint64(len(p.pinners)))
		p.pinners = append(p.pinners, runtime.Pinner{})
	}
	index, p.free = p.free[len(p.free)-1], p.free[:len(p.free)-1]
	p.pinners[index].Pin(&buf[0])
	return index
}

func (p *pins) unpin(index uint64) {
	p.pinners[index].Unpin()
	p.free = append(p.free, index)
}

func (l *link) Expose(buf []byte, writable bool) wire.Region {
	region := wire.Region{Len: uint64(len(buf))}
	if len(buf) == 0 {
		return region
	}
	if where, offset, ok := l.t.arena.Locate(buf); ok {
		region.Addr = uint64(offset)
		region.Key = mappedKey | uint64(where.Start/arena.Granule)<<fieldBits | uint64(where.Size/arena.Granule)
	} else {
		region.Key = l.t.pins.pin(buf)
		region.Addr = uint64(arena.Address(buf))
	}
	if writable {
		region.Key |= writableKey
		l.writable++
	}
	return region
}

func (l *link) Unexpose(region wire.Region) {
	if region.Key&writableKey != 0 {
		l.writable--
	}
	if region.Key&mappedKey == 0 && region.Len != 0 {
		l.t.pins.unpin(region.Key & fieldMask)
	}
}

func (l *link) Move(m *transport.Move) transport.Outcome {
	local := m.Local[m.Done:min(len(m.Local), m.Done+moveStep)]
	address := m.Remote.Addr + uint64(m.Offset+m.Done)
	if m.Write {
		l.there.writing.Store(1)
		defer l.there.writing.Store(0)
	}
	if l.isBarred(m) {
		return transport.Retry // until it closes the link
	}
	var n int
	if m.Remote.Key&mappedKey != 0 {
		m.Mover, n = "mapped", l.copyMapped(m.Write, local, m.Remote.Key, address)
	} else {
		m.Mover, n = "cross-memory", l.copyAcross(m.Write, local, address)
	}
	switch {
	case !m.Write && l.isBarred(m):
		return transport.Retry // the buffer may have been reused under us
	case n == 0 && len(local) > 0:
		return transport.Refused
	}
	if m.Done += n; m.Done < len(m.Local) {
		return transport.Advanced
	}
	return transport.Finished
}

// isBarred reports whether the peer's side of m may no longer be what the peer exposed.
func (l *link) isBarred(m *transport.Move) bool {
	if l.broken {
		return m.Write || m.Remote.Key&mappedKey == 0 || !l.hasDied()
	}
	return l.peerHasFenced()
}

func (l *link) copyMapped(write bool, local []byte, key, offset uint64) int {
	where := arena.Segment{Start: int(key>>fieldBits&fieldMask) * arena.Granule, Size: int(key&fieldMask) * arena.Granule}
	memory := l.peer.mapped[where]
	if memory == nil && len(l.peer.mapped) < maxMapped {
		var err error
		if memory, err = arena.Map(l.peer.arenaFile, where.Start, where.Size); err != nil {
			return 0
		}
		if l.peer.mapped == nil {
			l.peer.mapped = map[arena.Segment][]byte{}
		}
		l.peer.mapped[where] = memory
	}
	switch {
	case offset > uint64(len(memory)):
		return 0
	case write:
		return cpu.Copy(memory[offset:], local)
	}
	return cpu.Copy(local, memory[offset:][:min(uint64(len(local)), uint64(len(memory))-offset)])
}

// copyAcross returns how much it copied, which may be less than all.
func (l *link) copyAcross(write bool, local []byte, address uint64) int {
	// PIDs are reused, but not before their process has closed its sockets.
	if l.pid == 0 || write && hungUp(l.socket) {
		return 0
	}
	n, errno := crossCopy(l.pid, write, local, address)
	switch {
	case errno == unix.EFAULT || errno == unix.ENOMEM:
		return 0 // this buffer cannot be reached; others may
	case errno != 0:
		l.pid = 0
		l.t.noticeRefusal(errno)
		return 0
	case !write && hungUp(l.socket):
		return 0
	}
	return n
}

// noticeRefusal says that cross-memory attach does not work, once for all peers.
func (t *shm) noticeRefusal(cause error) {
	if t.refusalNoticed || errors.Is(cause, unix.ESRCH) { // that peer has died
		return
	}
	t.refusalNoticed = true
	t.host.Logger().Warn("cannot reach another rank's memory, so long messages are copied through the channel",
		"error", cause, "remedy", "use Alloc, or allow process_vm_readv and process_vm_writev (seccomp, Yama, one PID namespace)")
}
