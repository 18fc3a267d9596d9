package rounds

import (
	"slices"

	"github.com/tryst/tryst/internal/core/buffer"
)

// Scratch space is kept for later calls: this much on the heap by each Call, and this much of
// Alloc's memory, which peers copy fastest, by the rank.
const (
	keptHeap   = 32 << 10
	keptMapped = 64 << 20
)

// Memory is where long scratch space comes from.
type Memory interface {
	Alloc(size int) ([]byte, error)
	Free(block []byte) bool
}

// Shared is what the queues of one engine have in common.
type Shared struct {
	// Memory is nil once the engine is closing.
	Memory Memory

	blocks [][]byte // They are free, and the most recently used is last.
	bytes  int
}

// get returns a block of at least size bytes, or nil.
func (s *Shared) get(size int) []byte {
	if s.Memory == nil {
		return nil
	}
	for i, block := range slices.Backward(s.blocks) {
		if len(block) >= size {
			s.blocks, s.bytes = slices.Delete(s.blocks, i, i+1), s.bytes-len(block)
			return block
		}
	}
	// The new block replaces one that has proved too short, so there are never more than calls at once.
	if len(s.blocks) > 0 {
		s.freeOldest()
	}
	block, _ := s.Memory.Alloc(size) // Without it, the heap will do.
	return block
}

func (s *Shared) put(block []byte) {
	if s.Memory == nil {
		return
	}
	s.blocks, s.bytes = append(s.blocks, block), s.bytes+len(block)
	for s.bytes > keptMapped {
		s.freeOldest()
	}
}

func (s *Shared) freeOldest() {
	s.Memory.Free(s.blocks[0])
	s.bytes -= len(s.blocks[0])
	s.blocks = slices.Delete(s.blocks, 0, 1)
}

// Scratch implements that of collective.Link, and takes the lock itself.
func (c *Call) Scratch(size int) []byte {
	if size <= keptHeap {
		if size > len(c.heap) {
			c.heap = buffer.Aligned(min(2*size, keptHeap))
		}
		return c.heap[:size:size]
	}
	q := c.queue
	q.sched.Lock()
	c.mapped = q.shared.get(size)
	q.comm.Unlock()
	if c.mapped == nil {
		return buffer.Aligned(size)
	}
	return c.mapped[:size:size]
}
