package buffer

import (
	"fmt"
	"io"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/sys/arena"
)

// Memory is what peers on this node may map, as in arena.Arena.
type Memory interface {
	Alloc(size int) ([]byte, error)
	Free(block []byte) bool
	Stage(size int) ([]byte, error)
	Unstage(block []byte)
	Locate(b []byte) (where arena.Segment, offset int, ok bool)
	io.Closer
}

// A Ledger lists the blocks of a Memory that one job holds, so that none outlasts the job, and so
// that the program can free only its own.
type Ledger struct {
	from   Memory
	blocks map[uintptr]entry // It is nil after Close.
}

type entry struct {
	block []byte
	lent  bool // It is the program's.
}

// NewLedger returns an empty Ledger.
func NewLedger(from Memory) *Ledger { return &Ledger{from, map[uintptr]entry{}} }

// Alloc returns a block for the engine's own use.
func (l *Ledger) Alloc(size int) ([]byte, error) {
	if l.blocks == nil {
		return nil, errs.ErrClosed
	}
	block, err := l.from.Alloc(size)
	if err == nil {
		l.blocks[arena.Address(block)] = entry{block: block}
	}
	return block, err
}

// Free undoes Alloc, and reports false for any other slice.
func (l *Ledger) Free(block []byte) bool {
	address := arena.Address(block)
	if l.blocks[address].block == nil || !l.from.Free(block) {
		return false
	}
	delete(l.blocks, address)
	return true
}

// Lend is engine.Alloc, in bytes.
func (l *Ledger) Lend(size int) ([]byte, error) {
	if size == 0 {
		return []byte{}, nil
	}
	block, err := l.Alloc(size)
	if err != nil {
		return nil, fmt.Errorf("%w: allocate %d bytes: %w", errs.ErrLimit, size, err)
	}
	l.blocks[arena.Address(block)] = entry{block: block, lent: true}
	return block, nil
}

// Reclaim is engine.Free.
func (l *Ledger) Reclaim(block []byte) error {
	if block != nil && cap(block) == 0 || l.blocks[arena.Address(block)].lent && l.Free(block) {
		return nil
	}
	return fmt.Errorf("%w: Free takes a slice exactly as Alloc gave it, once", errs.ErrInvalid)
}

// Close frees the blocks that are left.
func (l *Ledger) Close() {
	for _, e := range l.blocks {
		l.from.Free(e.block)
	}
	l.blocks = nil
}
