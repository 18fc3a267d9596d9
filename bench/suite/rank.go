package suite

import (
	"context"
	"os"
	"runtime"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
)

// A Rank says where one rank ran, and how it reached its partner.
type Rank struct {
	Host       string `json:"host"`
	CPUs       string `json:"cpus"` // those that it may run on
	GOMAXPROCS int    `json:"gomaxprocs"`
	Partner    int    `json:"partner"`
	Transport  string `json:"transport"`
	Device     string `json:"device"`
}

func describeRanks(ctx context.Context, c *engine.Comm) ([]Rank, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	cpus, err := bench.CPUs(0)
	if err != nil {
		return nil, err
	}
	// The report says how each rank reaches its partner, whom some benchmarks never need.
	if _, err := engine.Sendrecv[byte](ctx, c, bench.Partner(c), 0, nil, (c.Rank()+c.Size()-c.Size()/2)%c.Size(), 0, nil); err != nil {
		return nil, err
	}
	transport := c.Transport(bench.Partner(c))
	return bench.Collect(ctx, c, Rank{host, bench.FormatCPUs(cpus), runtime.GOMAXPROCS(0), bench.Partner(c), transport, c.Stats().Devices[transport]})
}
