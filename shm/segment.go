package shm

import (
	"sync/atomic"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/transport"
)

const (
	// maxSlots bounds the peers on one node.
	maxSlots = 8192

	// The first lanes are wide. A line that the writer comes round to has by then left the
	// reader's own cache, which halves the time of a long record.
	laneCount      = 7
	wideLanes      = 2
	wideLaneSize   = 1<<20 + eager.LaneOverhead
	narrowLaneSize = 256<<10 + eager.LaneOverhead

	armedAt     = 0
	inboxAt     = eager.Apart
	witnessAt   = 2 * eager.Apart
	witnessSize = 16
	slotsAt     = 3 * eager.Apart
	slotSize    = 2 * eager.Apart
)

// A segment is the memory that a rank shares with its node: a few words, a slot for
// each peer, its cells and its lanes. The file is sparse, so only what is used counts.
type segment struct {
	memory []byte
	slots  int
}

func cellsAt(slots int) int     { return slotsAt + slots*slotSize }
func segmentSize(slots int) int { return laneAt(slots, laneCount) }

func laneAt(slots, index int) int {
	wide := min(index, wideLanes)
	return cellsAt(slots) + eager.CellsSize(slots) + wide*wideLaneSize + (index-wide)*narrowLaneSize
}

func mapSegment(file, slots int) (segment, error) {
	memory, err := arena.Map(file, 0, segmentSize(slots))
	return segment{memory, slots}, err
}

// armed holds the number of the sleep that the owner is about to begin. A sender that has
// rung for that sleep clears it.
func (s segment) armed() *atomic.Uint64 { return eager.Word(s.memory, armedAt) }
func (s segment) inbox() *atomic.Uint64 { return eager.Word(s.memory, inboxAt) }

// witness is random, so a peer that finds it at its address in a process has found the owner.
func (s segment) witness() []byte { return s.memory[witnessAt:][:witnessSize] }
func (s segment) cells() []byte   { return s.memory[cellsAt(s.slots):laneAt(s.slots, 0)] }

func (s segment) lane(index int) []byte {
	return s.memory[laneAt(s.slots, index):laneAt(s.slots, index+1)]
}

// A slot is what a segment's owner and one peer tell each other.
type slot struct {
	// A slot is used again, so its word holds the sum of a state and a tenancy, which grows with each use.
	tenancy uint64
	// Set by the owner.
	word     *atomic.Uint64
	consumed *atomic.Uint64 // the peer's cells
	// Set by the peer.
	writing   *atomic.Uint64 // it is copying into the owner's memory
	wantsRoom *atomic.Uint64 // it is to be rung when the owner has consumed something
	// Changed by both, in a cache line of their own.
	claims []byte
}

// The states of a slot.
const (
	slotNew = iota
	slotOpen
	slotFenced
	slotClosed
	slotStates
)

// state is slotClosed once the slot has gone to another link.
func (s *slot) state() uint64 { return min(s.word.Load()-s.tenancy, slotClosed) }

func (s *slot) setState(state uint64) { s.word.Store(s.tenancy + state) }

// vacate makes the slot new, for the next link.
func (s *slot) vacate() {
	s.setState(slotStates)
	s.consumed.Store(0)
	s.writing.Store(0)
	s.wantsRoom.Store(0)
	clear(s.claims)
}

func (s segment) slot(index int) slot {
	memory := s.memory[slotsAt+index*slotSize:]
	return slot{
		word: eager.Word(memory, 0), consumed: eager.Word(memory, 8),
		writing: eager.Word(memory, eager.Apart), wantsRoom: eager.Word(memory, eager.Apart+8),
		claims: memory[cpu.CacheLine:][:8*transport.ClaimWords],
	}
}
