package rdma

import (
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/sys/arena"
)

// NewConfig returns the part of a Config that the user's settings decide.
func NewConfig(s settings.Settings, memory *arena.Arena) Config {
	return Config{
		Ports: s.RDMA.Ports, GID: s.RDMA.GID, PartitionKey: s.RDMA.PartitionKey, ServiceLevel: s.RDMA.ServiceLevel,
		TrafficClass: s.RDMA.TrafficClass, StrictOrdering: s.RDMA.StrictOrdering, PeerTimeout: s.PeerTimeout, Arena: memory,
	}
}
