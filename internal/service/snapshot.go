package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"github.com/tryst/tryst/internal/inspect"
)

// To tryst inspect, a hub is a job of one rank.
type loneRank struct{}

func (loneRank) Rank() int                                 { return 0 }
func (loneRank) Size() int                                 { return 1 }
func (loneRank) Card(context.Context, int) (string, error) { return rand.Text(), nil }

// snapshot looks at one connection at a time, so that the engine's lock is never held for long.
func (h *hub) snapshot() inspect.Snapshot {
	service := new(inspect.Service)
	h.mu.Lock()
	for l := range h.listeners {
		service.Listeners = append(service.Listeners, inspect.Text(l.address.String()))
	}
	connections := slices.SortedFunc(maps.Keys(h.connections), func(a, b *Connection) int { return cmp.Compare(a.number, b.number) })
	h.mu.Unlock()
	slices.Sort(service.Listeners)
	service.Listeners = service.Listeners[:min(len(service.Listeners), inspect.MaxRows)]
	service.Omitted = max(0, len(connections)-inspect.MaxPeers)

	all := inspect.Snapshot{Service: service}
	for _, c := range connections[:len(connections)-service.Omitted] {
		s := c.job.Snapshot()
		service.Connections = append(service.Connections, c.describe(&s))
		all.Counters = s.Counters
	}
	maps.DeleteFunc(all.Counters, func(name inspect.Text, _ uint64) bool {
		group, _, _ := strings.Cut(string(name), ".")
		return !slices.Contains([]string{"connections", "shm", "rdma", "tcp"}, group) // The others are one connection's.
	})
	return all
}

func (c *Connection) describe(s *inspect.Snapshot) inspect.Connection {
	d := inspect.Connection{
		Number: c.number, Dialled: c.rank == diallerRank, Address: inspect.Text(c.Remote.String()), State: "connecting",
		Sent: s.Counters["envelopes.sent"], Received: s.Counters["envelopes.received"],
		Unexpected: s.Counters["unexpected.messages"], UnexpectedBytes: s.Counters["unexpected.bytes"],
	}
	for _, p := range s.Peers {
		d.Transport, d.State, d.Cause = p.Transport, p.State, p.Cause
	}
	if s.Closing {
		d.State = "closing"
	}
	for _, r := range s.Requests {
		if strings.HasSuffix(string(r.Call), "send") {
			d.Sends += r.Count
		} else {
			d.Receives += r.Count
		}
	}
	return d
}
