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

// A Ledger lists by address the blocks of a Memory that are the program's, so that it cannot free the engine's own.
type Ledger map[uintptr]bool

// Alloc is engine.Alloc, in bytes.
func (l Ledger) Alloc(from Memory, size int) ([]byte, error) {
	if size == 0 {
		return []byte{}, nil
	}
	block, err := from.Alloc(size)
	if err != nil {
		return nil, fmt.Errorf("%w: allocate %d bytes: %w", errs.ErrLimit, size, err)
	}
	l[arena.Address(block)] = true
	return block, nil
}

// Free is engine.Free.
func (l Ledger) Free(to Memory, block []byte) error {
	if block != nil && cap(block) == 0 {
		return nil
	}
	if address := arena.Address(block); l[address] && to.Free(block) {
		delete(l, address)
		return nil
	}
	return fmt.Errorf("%w: Free takes a slice exactly as Alloc gave it, once", errs.ErrInvalid)
}
