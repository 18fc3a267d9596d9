package engine

import (
	"errors"
	"fmt"
	"sync"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/startup/mesh"
)

// A board passes the mesh's news to the core. A rank that cannot be reached during
// start-up was alive a moment ago, so that fails Init as a fault of the network, and
// no death is announced.
type board struct {
	*core.Job

	mu      sync.Mutex
	running bool
	blocked map[int]error // What the core has not been told during start-up.
}

func (b *board) Unreachable(rank int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running || !errors.Is(err, mesh.ErrBlocked) {
		b.Job.Unreachable(rank, err)
		return
	}
	if b.blocked == nil {
		b.blocked = map[int]error{}
	}
	b.blocked[rank] = err
	b.Short(fmt.Errorf("rank %d: %w", rank, err))
}

// started ends start-up, which has succeeded without any ranks that are blocked.
func (b *board) started() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running = true
	for rank, err := range b.blocked {
		b.Job.Unreachable(rank, err)
	}
}
