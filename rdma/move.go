package rdma

import (
	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/sys/arena"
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

func (l *link) Expose(buf []byte, writable bool) wire.Region {
	if len(buf) == 0 || l.err != nil {
		return wire.Region{}
	}
	a := l.adapter
	if a.peers == Clients {
		a.registry.prepare(buf)
		return wire.Region{}
	}
	key, ok := a.registry.expose(buf, writable)
	if !ok {
		a.reportRefusal(len(buf))
		return wire.Region{}
	}
	return wire.Region{Addr: uint64(arena.Address(buf)), Len: uint64(len(buf)), Key: uint64(key)}
}

// reportRefusal tells the user, once, why a long message is slow.
func (a *adapter) reportRefusal(length int) {
	if r := &a.registry; !r.refusalReported {
		r.refusalReported = true
		a.host.Logger().Warn("buffers that cannot be registered are copied in pieces", "bytes", length, "reason", a.explain(r.refusal))
	}
}

func (l *link) Unexpose(region wire.Region) {
	if region.Len > 0 {
		l.adapter.registry.unexpose(uint32(region.Key))
	}
}

// Move posts a piece of m, and with it those after it that need no registration.
func (l *link) Move(m *transport.Move) transport.Outcome {
	m.Mover = "rdma"
	switch {
	case m.Done == len(m.Local):
		return transport.Finished
	case m.Remote == wire.Region{} || l.adapter.peers == Servers:
		return transport.Refused
	}
	outcome, before := transport.Advanced, l.adapter.registry.registrations
	for outcome == transport.Advanced && m.Done < len(m.Local) && l.adapter.registry.registrations == before {
		outcome = l.queuePiece(m, len(m.Local), uint32(m.Remote.Key), false)
	}
	l.Flush()
	if outcome == transport.Advanced && m.Done == len(m.Local) {
		m.Ordered = true
		return transport.Pending
	}
	return outcome
}

// canMove reports whether l has room for a request of a Move.
func (l *link) canMove() bool {
	if l.err != nil {
		return false // Down is on its way
	}
	if !l.hasRoom() {
		l.Flush()
		l.adapter.signalAll()
		return false
	}
	return l.movingBytes < moveWindow
}

// queuePiece queues some of the bytes of m before end, and answers Advanced, Retry or
// Refused. The piece's completion calls Moved if it is m's last, or if report is set.
func (l *link) queuePiece(m *transport.Move, end int, remoteKey uint32, report bool) transport.Outcome {
	if !l.canMove() {
		return transport.Retry
	}
	memory, length := l.registerPiece(m, min(end-m.Done, l.maxPiece))
	if memory == nil && l.inFlight(m) {
		return transport.Retry // those pieces will give locked memory back
	}
	for memory == nil && length/2 >= minPiece {
		memory, length = l.registerPiece(m, length/2)
	}
	if memory == nil {
		l.adapter.reportRefusal(len(m.Local))
		return transport.Refused
	}

	op := cgo.Read
	if m.Write {
		op = cgo.Write
	}
	l.push(request{move: m, memory: memory, length: length, last: report || m.Done+length == len(m.Local)}, cgo.Work{
		Op:         op,
		Signaled:   true,
		Buffer:     cgo.Buffer{Addr: uint64(arena.Address(m.Local[m.Done:])), Length: uint32(length), Key: memory.LocalKey},
		RemoteAddr: m.Remote.Addr + uint64(m.Offset+m.Done),
		RemoteKey:  remoteKey,
	})
	l.movingBytes += length
	m.Done += length
	return transport.Advanced
}

// registerPiece covers the next bytes of m: length of them, or fewer if a cached
// registration ends sooner.
func (l *link) registerPiece(m *transport.Move, length int) (*registration, int) {
	r, piece := &l.adapter.registry, m.Local[m.Done:m.Done+length]
	if memory := r.find(piece, 1); memory != nil {
		return memory, min(length, int(memory.end()-uint64(arena.Address(piece))))
	}
	// The pieces of a longer Move would only push each other out of the cache.
	if len(m.Local) <= r.budget {
		if memory := r.keep(piece); memory != nil {
			return memory, length
		}
	}
	if m.Write {
		return r.register(piece, 0), length
	}
	return r.register(piece, cgo.LocalWrite), length
}

func (l *link) inFlight(m *transport.Move) bool {
	for id := l.retired; id < l.queued; id++ {
		if l.entries[id%sendDepth].move == m {
			return true
		}
	}
	return false
}
