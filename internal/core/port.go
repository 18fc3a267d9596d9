package core

import (
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/wire"
)

// A port is the job as packages failure, check and clocksync see it. Ranks are those of the world.
type port struct{ job *Job }

func (t port) Now() time.Duration { return t.job.now() }

func (t port) Connect(rank int) { t.job.peer(rank).connect() }

func (t port) Linked(rank int) bool {
	p := t.job.peers[rank]
	return p != nil && (p.up() || p.state == fencing)
}

// Post drops a record that would follow our Goodbye.
func (t port) Post(rank int, record *wire.Control) {
	if p := t.job.peer(rank); !p.farewell {
		p.post(record)
	}
}

func (t port) Suspect(rank int) {
	t.job.peer(rank).state = suspect
	t.job.watchClock()
	for _, c := range list.ByKey(t.job.comms) {
		c.regroup()
	}
}

func (t port) Depart(rank int, how *errs.Departure) {
	switch p := t.job.peers[rank]; {
	case p == nil:
		t.job.forget(rank, how)
	case p.state == gone:
		p.departure = how // It had only been found missing.
		t.job.forget(rank, how)
	default:
		p.depart(how)
	}
}

func (t port) Exclude(rank int) {
	for _, c := range list.ByKey(t.job.comms) {
		if rank == t.job.rank {
			c.agreements.Abandon(false)
		} else {
			c.regroup()
		}
	}
}
