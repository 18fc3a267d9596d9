// Package rdma carries records and bulk data over InfiniBand and RoCE.
//
// The transport is a bundle of adapters, one on each port (open.go, bundle.go, adapter.go).
// Each link is a reliable queue pair (join.go). Records are packed into slots of
// one pool (send.go). A packet leaves by SEND, for a shared receive queue (receives.go), or
// is written into a ring that its receiver has lent to the sender's whole node (ring*.go,
// node.go) and polls in memory until it sleeps (doze.go). Packets are numbered, so both ways
// merge in order (poll.go, deliver.go, fastpath.go). Bulk data moves by RDMA read and write
// (move.go), between registered buffers (registry.go), over every port (stripe.go). The socket on
// which two ranks met stays open, to report a peer's death (link.go, silence.go). The peers are
// a job's ranks, or the servers or the clients of this process (peers.go).
//
// It is a part of the engine; programs import package engine instead.
package rdma

import (
	"time"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/sys/arena"
)

// A PortName names a device, and one of its ports or, by 0, any.
type PortName = settings.PortName

// Config is what the user and the job ask of the transport.
type Config struct {
	Ports             []PortName // to stripe over; empty: choose one
	GID, PartitionKey int        // -1: choose
	ServiceLevel      int
	TrafficClass      int  // 0: the site's
	StrictOrdering    bool // forgo relaxed ordering for bulk data
	PeerTimeout       time.Duration

	Peers Peers
	// Only a transport to Ranks uses these three.
	Rank   int
	Secret []byte // the job's
	// Root is where the job met, if its secret is the user's. It tells apart jobs that share a secret.
	Root string
	// Arena holds the memory of Alloc. Without it, registrations of that memory are not kept.
	Arena *arena.Arena
}
