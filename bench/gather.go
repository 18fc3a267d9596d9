package bench

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"

	"github.com/tryst/tryst/engine"
)

// collectTag is past those of lanes.
const collectTag = 1 << 20

// collect returns every rank's value on rank 0, and nil on the others. The values go
// up a tree, so that no rank connects to all.
func collect[T any](ctx context.Context, c *engine.Comm, own T) ([]T, error) {
	all, rank := []T{own}, c.Rank()
	for distance := 1; distance < c.Size(); distance *= 2 {
		if rank&distance != 0 {
			encoded, err := json.Marshal(all)
			if err != nil {
				return nil, err
			}
			return nil, engine.Send(ctx, c, rank-distance, collectTag, encoded)
		}
		if rank+distance < c.Size() {
			var more []T
			encoded, _, err := engine.RecvGrow[byte](ctx, c, rank+distance, collectTag, nil, math.MaxInt32)
			if err == nil {
				err = json.Unmarshal(encoded, &more)
			}
			if err != nil {
				return nil, err
			}
			all = append(all, more...)
		}
	}
	return all, nil
}

// share returns rank 0's value on every rank.
func share[T any](ctx context.Context, c *engine.Comm, value T) (shared T, err error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return shared, err
	}
	length := []int{len(encoded)}
	if err := engine.Bcast(ctx, c, 0, length); err != nil {
		return shared, err
	}
	if c.Rank() != 0 {
		encoded = make([]byte, length[0])
	}
	if err := engine.Bcast(ctx, c, 0, encoded); err != nil {
		return shared, err
	}
	err = json.Unmarshal(encoded, &shared)
	return shared, err
}

// gather returns every rank's value, on every rank.
func gather[T any](ctx context.Context, c *engine.Comm, own T) ([]T, error) {
	all, err := collect(ctx, c, own)
	if err != nil {
		return nil, err
	}
	return share(ctx, c, all)
}

// A place is a kernel and a network namespace. Host names alone may repeat.
type place struct{ Name, Boot, Network string }

func gatherPlaces(ctx context.Context, c *engine.Comm) ([]place, error) {
	name, nameErr := os.Hostname()
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, networkErr := os.Readlink("/proc/self/ns/net")
	if err := errors.Join(nameErr, bootErr, networkErr); err != nil {
		return nil, err
	}
	return gather(ctx, c, place{name, string(boot), network})
}

// firstOnEach returns the lowest index of each distinct place, in order.
func firstOnEach(places []place) (firsts []int) {
	seen := map[place]bool{}
	for i, p := range places {
		if !seen[p] {
			seen[p], firsts = true, append(firsts, i)
		}
	}
	return firsts
}
