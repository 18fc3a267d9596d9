package core

import (
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/wire"
)

// A port is the engine as packages failure, check and clocksync see it. Ranks are those of the world.
type port struct{ engine *Engine }

func (t port) Now() time.Duration { return t.engine.now() }

func (t port) Connect(rank int) { t.engine.peer(rank).connect() }

func (t port) Linked(rank int) bool {
	p := t.engine.peers[rank]
	return p != nil && (p.up() || p.state == fencing)
}

// Post drops a record that would follow our Goodbye.
func (t port) Post(rank int, record *wire.Control) {
	if p := t.engine.peer(rank); !p.farewell {
		p.post(record)
	}
}

func (t port) Suspect(rank int) {
	t.engine.peer(rank).state = suspect
	for _, c := range list.ByKey(t.engine.comms) {
		c.regroup()
	}
}

func (t port) Depart(rank int, how *errs.Departure) {
	switch p := t.engine.peers[rank]; {
	case p == nil:
		t.engine.forget(rank, how)
	case p.state == gone:
		p.departure = how // It had only been found missing.
		t.engine.forget(rank, how)
	default:
		p.depart(how)
	}
}

func (t port) Exclude(rank int) {
	for _, c := range list.ByKey(t.engine.comms) {
		if rank == t.engine.rank {
			c.agreements.Abandon(false)
		} else {
			c.regroup()
		}
	}
}
