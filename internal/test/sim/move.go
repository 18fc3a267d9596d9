package sim

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

// maxPieces in flight fill a device's queue.
const maxPieces = 4

// A mover is a link's direct access to memory.
type mover struct {
	exposed map[uint64]exposure
	remains map[uint64][]byte // of those, once its process is dead

	claims [transport.ClaimWords]atomic.Uint64

	pieces map[*transport.Move]int // in flight
	flight int                     // their sum
	moved  []*transport.Move
	// completed says that a piece has landed since the last Poll.
	completed bool

	ordered bool // a record arrives after the bytes of earlier writes

	writing  bool // this end's CPU is in the middle of a write
	fenced   bool
	sealedAt time.Duration
	sealed   bool // Fence has returned true
}

type exposure struct {
	bytes    []byte
	writable bool
}

func (l *link) Expose(buf []byte, writable bool) wire.Region {
	if l.port.kind == tcp {
		return wire.Region{}
	}
	if l.traits.Offloaded && l.chance(l.refusals) {
		l.saw(exposeRefused)
		return wire.Region{}
	}
	if l.touch(buf, writable); l.exposed == nil {
		l.exposed = map[uint64]exposure{}
	}
	if b := l.find(buf); b != nil {
		b.exposures++
	}
	l.regions++
	l.exposed[l.regions] = exposure{buf, writable}
	return wire.Region{Key: l.regions, Len: uint64(len(buf))}
}

func (l *link) Unexpose(region wire.Region) {
	x, ok := l.exposed[region.Key]
	if !ok {
		l.fail("rank %d revokes region %d, which is not exposed", l.rank, region.Key)
	}
	if b := l.find(x.bytes); b != nil {
		b.exposures--
	}
	delete(l.exposed, region.Key)
}

func (l *link) Move(m *transport.Move) transport.Outcome {
	l.burn()
	m.Mover = l.port.Name()
	from, to := m.Done, min(len(m.Local), m.Done+l.chunk)
	switch {
	case l.outlives(m):
		copy(m.Local[from:], l.other.remains[m.Remote.Key][m.Offset+from:])
		l.saw(salvaged)
		m.Done = len(m.Local)
		return transport.Finished
	case l.cut || !l.traits.Offloaded && (l.other.fenced || l.other.dead):
		return transport.Retry // Down is on its way
	case l.traits.Offloaded && l.flight == maxPieces:
		return transport.Retry
	case l.refuses(m):
		if l.pieces[m] > 0 {
			return transport.Retry
		}
		if l.saw(moveRefused); m.Done > 0 {
			l.saw(moveRefusedHalfway)
		}
		l.note("rank %d's move is refused after %d bytes", l.rank, m.Done)
		return transport.Refused
	case l.traits.Offloaded:
		return l.post(m, from, to)
	}
	// A reader finds out afterwards that it was fenced. A writer makes the fence wait.
	l.writing, l.idle = m.Write, 0
	l.hold(l.about(time.Duration(to-from) / 8))
	if l.writing = false; !m.Write && (l.other.fenced || l.other.dead) {
		return transport.Retry
	}
	l.issuing(m.Write)
	l.copy(m, from, to)
	if m.Done = to; to < len(m.Local) {
		return transport.Advanced
	}
	return transport.Finished
}

var salvaged = branch("a staged message was read after its sender's death")

// outlives reports whether m reads shared memory that a killed process has left behind.
func (l *link) outlives(m *transport.Move) bool {
	return l.fenced && !m.Write && l.other.remains[m.Remote.Key] != nil
}

// leaveRemains keeps what a process that is killed had staged in shared memory. Its threads go on
// until they can end, and will overwrite the original.
func (l *link) leaveRemains() {
	if !l.traits.Maps || l.fenced || l.remains != nil {
		return
	}
	l.remains = map[uint64][]byte{}
	for key, x := range l.exposed {
		if b := l.find(x.bytes); b != nil && b.shared {
			l.remains[key] = slices.Clone(x.bytes)
		}
	}
}

func (l *link) refuses(m *transport.Move) bool {
	if b := l.find(l.other.exposed[m.Remote.Key].bytes); l.traits.Maps && b != nil && b.shared {
		return false
	}
	return l.traits.MoveRate == 0 || l.chance(l.refusals)
}

// post hands a piece of m to the device. Pieces land in any order, and even after their rank has died,
// until one of the ends is fenced. Unless the link is ordered, any record may pass them.
func (l *link) post(m *transport.Move, from, to int) transport.Outcome {
	if l.pieces == nil {
		l.pieces = map[*transport.Move]int{}
	}
	l.issuing(m.Write)
	l.pieces[m]++
	l.flight++
	m.Done = to
	piece := *m // which the engine reuses once it has given up
	ordered, flight := l.ordered && m.Write, l.about(l.traits.Latency<<l.random.IntN(4))
	var frozen []byte
	if ordered {
		l.arrival, frozen = max(l.arrival, l.now+flight+1), slices.Clone(m.Local[from:to])
	}
	l.after(flight, func() {
		switch {
		case l.sealed && !l.dead || l.other.sealed || l.other.dead:
			if ordered {
				l.flying = nil // Nothing passes a write that is lost.
			}
		case ordered && l.dead:
			// A real death freezes memory, but the threads of a simulated process go on and reuse it.
			piece.Local, piece.Offset = frozen, piece.Offset+from
			l.copy(&piece, 0, len(frozen))
		case ordered:
			l.copy(&piece, from, to)
			l.after(l.about(l.traits.Latency<<l.random.IntN(10)), func() { l.acknowledge(m) })
		default:
			l.copy(&piece, from, to)
			l.complete(m)
		}
	})
	if to < len(m.Local) {
		return transport.Advanced
	}
	m.Ordered = ordered
	return transport.Pending
}

var acknowledgementLost = branch("a rank closed its link before a write that it had received was acknowledged")

// acknowledge ends a piece of an ordered write, which may be long after its bytes have been used.
func (l *link) acknowledge(m *transport.Move) {
	if l.other.closed {
		l.saw(acknowledgementLost)
	} else if !l.sealed {
		l.complete(m)
	}
}

func (l *link) complete(m *transport.Move) {
	l.flight--
	if l.pieces[m]--; l.pieces[m] == 0 && m.Done == len(m.Local) {
		l.moved = append(l.moved, m)
	}
	l.completed = true
	l.announce()
}

func (l *link) copy(m *transport.Move, from, to int) {
	x, ok := l.other.exposed[m.Remote.Key]
	switch {
	case l.other.dead:
		return
	case !ok || m.Offset+to > len(x.bytes) || m.Write != x.writable:
		l.fail("rank %d reaches for region %d of rank %d, which is not exposed for that", l.rank, m.Remote.Key, l.other.rank)
		return
	}
	local, remote := m.Local[from:to], x.bytes[m.Offset+from:m.Offset+to]
	l.touch(local, !m.Write)
	l.touch(remote, m.Write)
	l.moving(m.Write, m.Remote.Key, m.Offset+from, m.Offset+to)
	if m.Write {
		copy(remote, local)
	} else {
		copy(local, remote)
	}
}

func (l *link) Fence() bool {
	if !l.fenced {
		l.note("rank %d fences its link to rank %d", l.rank, l.other.rank)
		l.cutOff()
		l.fenced, l.muted, l.sealedAt = true, true, l.now
		if l.traits.Offloaded && l.chance(50) {
			l.sealedAt += l.upTo(100 * time.Microsecond)
		}
	}
	l.sealed = l.dead || !l.other.writing && l.now >= l.sealedAt
	return l.sealed
}
