package core

import "github.com/tryst/tryst/internal/transport"

// Traits describes the link to a rank with which this one has exchanged messages.
func (c *Comm) Traits(rank int) transport.Traits {
	c.engine.lock()
	defer c.engine.unlock()
	return c.introduce(rank).traits
}
