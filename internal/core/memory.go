package core

import (
	"fmt"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/sys/arena"
)

// Alloc is engine.Alloc, in bytes.
func (c *Comm) Alloc(size int) ([]byte, error) {
	e := c.engine
	e.sched.Lock()
	defer e.unlock()
	if c.closed {
		return nil, errs.ErrClosed
	}
	if size == 0 {
		return []byte{}, nil
	}
	block, err := e.memory.Alloc(size)
	if err != nil {
		return nil, fmt.Errorf("%w: allocate %d bytes: %w", errs.ErrLimit, size, err)
	}
	e.allocated[arena.Address(block)] = true
	return block, nil
}

// Free is engine.Free. Memory belongs to the rank, so any open communicator will do.
func (c *Comm) Free(block []byte) error {
	e := c.engine
	e.sched.Lock()
	defer e.unlock()
	if c.closed {
		return errs.ErrClosed
	}
	if block != nil && cap(block) == 0 {
		return nil
	}
	if address := arena.Address(block); e.allocated[address] && e.memory.Free(block) {
		delete(e.allocated, address)
		return nil
	}
	return fmt.Errorf("%w: Free takes a slice exactly as Alloc gave it, once", errs.ErrInvalid)
}

// shared reports whether peers on this node can map buf.
func (e *Engine) shared(buf []byte) bool {
	_, _, ok := e.memory.Locate(buf)
	return ok
}
