package core

import (
	"maps"

	"github.com/tryst/tryst/internal/core/snapshot"
	"github.com/tryst/tryst/rendezvous"
)

// totals are the counters that cannot be derived from the engine's state.
type totals struct {
	sent    [rendezvous.NumProtocols]uint64
	moved   map[string]uint64
	devices map[string]string
}

// Stats returns a copy of the rank's counters.
func (c *Comm) Stats() snapshot.Stats {
	e := c.job
	e.sched.Lock()
	defer e.unlock()
	stats := snapshot.Stats{Messages: map[string]uint64{}, Moved: maps.Clone(e.totals.moved), Devices: maps.Clone(e.totals.devices), Counters: e.counters()}
	for protocol, n := range e.totals.sent {
		if n > 0 {
			stats.Messages[rendezvous.Protocol(protocol).String()] = n
		}
	}
	return stats
}

// counters derives its figures from the engine's state, so that no message pays for them.
func (j *Job) counters() map[string]uint64 {
	counters := map[string]uint64{}
	add := func(name string, n int) { counters[name] += uint64(n) }
	for _, p := range j.inOrder {
		counters["envelopes.sent"] += p.rtrs.Sent()
		counters["envelopes.received"] += p.seen
		counters["eager.bytes_sent"] += p.funded - uint64(p.credit)
		add("unexpected.messages", p.held.envelopes)
		add("unexpected.bytes", p.held.bytes)
		add("sends.waiting", p.waiting.Len()+p.leaving.Len()+p.deferred.Len())
		add("backlog.bytes", p.backlog.Len())
		if p.up() && p.rank != j.rank {
			add("peers.connected", 1)
		}
	}
	add("peers.connected", 0)
	add("peers.failed", len(j.failures.Deaths()))
	add("peers.stalled", j.stalled)
	add("transfers.active", j.transfers+j.plannedTransfers)
	add("staged.bytes", j.stager.bytes)
	add("planned.bytes", j.planned.Bytes())
	add("communicators", len(j.comms))
	if t := j.sites; t != nil {
		counters["profile.followed"], counters["profile.overridden"] = t.Followed, t.Overridden
	}
	for _, c := range j.comms {
		add("receives.posted", c.messages.posted.Len()+c.collectives.posted.Len())
	}
	for _, s := range j.sources {
		s.Count(counters)
	}
	j.pool.Count(counters)
	return counters
}
