package core

import "github.com/tryst/tryst/internal/core/errs"

// Alloc is engine.Alloc, in bytes.
func (c *Comm) Alloc(size int) ([]byte, error) {
	e := c.engine
	e.sched.Lock()
	defer e.unlock()
	if c.closed {
		return nil, errs.ErrClosed
	}
	return c.job.allocated.Lend(size)
}

// Free is engine.Free. Memory belongs to the rank, so any open communicator will do.
func (c *Comm) Free(block []byte) error {
	e := c.engine
	e.sched.Lock()
	defer e.unlock()
	if c.closed {
		return errs.ErrClosed
	}
	return c.job.allocated.Reclaim(block)
}

// shared reports whether peers on this node can map buf.
func (e *Engine) shared(buf []byte) bool {
	_, _, ok := e.memory.Locate(buf)
	return ok
}
