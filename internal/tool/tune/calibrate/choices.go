package calibrate

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
)

var sizes = []int{8 << 10, 32 << 10, 128 << 10, 1 << 20, 16 << 20}

// messageTime is about the longest that a message of the table takes, with its pattern.
const messageTime = 10 * time.Millisecond

// A Choice is the protocol for one arrival order and size.
type Choice struct {
	Pattern  string `json:"pattern"`
	Size     int    `json:"size"`
	Protocol string `json:"protocol"`
}

// choices plays each order to the engine until it has learned it, and as often again to see what it
// chooses. Only the sender, rank 0, sees that.
func choices(ctx context.Context, c *engine.Comm, each time.Duration) (all []Choice, _ error) {
	messages := int(max(each/messageTime, 1))
	for _, p := range bench.Patterns() {
		for _, size := range sizes {
			m, err := bench.Measure(ctx, c, bench.Case{
				Kind: bench.Arrival, Pattern: p, Size: size, Method: bench.Method{Iterations: messages, Warmup: messages},
			})
			if err != nil {
				return nil, err
			}
			all = append(all, Choice{p.Name, size, commonest(m.Path.Protocols)})
		}
	}
	return all, nil
}

// commonest returns the name with the highest count, and of several the first in the alphabet.
func commonest(counts map[string]uint64) (best string) {
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] > counts[best] {
			best = name
		}
	}
	return best
}
