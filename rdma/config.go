package rdma

import (
	"time"

	"github.com/tryst/tryst/internal/arena"
	"github.com/tryst/tryst/internal/settings"
)

// A PortName names a device, and one of its ports or, by 0, any.
type PortName = settings.PortName

// Config is what the user and the job ask of the transport.
type Config struct {
	Ports                      []PortName // to stripe over; empty: choose one
	GID, PartitionKey          int        // -1: choose
	ServiceLevel, TrafficClass int
	PeerTimeout                time.Duration

	Rank   int
	Secret []byte // the job's
	// Root is where the job met, if its secret is the user's. It tells apart jobs that share a secret.
	Root string
	// Arena holds the memory of Alloc. Without it, registrations of that memory are not kept.
	Arena *arena.Arena
}
