package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"os"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/sys/machine"
)

// Collect returns every rank's value on rank 0, and nil on the others.
func Collect[T any](ctx context.Context, c *engine.Comm, own T) ([]T, error) {
	return exchange([]T{own}, func(out []byte) ([]byte, error) { return engine.Gather(ctx, c, 0, out, nil, nil) })
}

// Gather returns every rank's value, on every rank.
func Gather[T any](ctx context.Context, c *engine.Comm, own T) ([]T, error) {
	return exchange([]T{own}, func(out []byte) ([]byte, error) { return engine.Allgather(ctx, c, out, nil, nil) })
}

// Share returns rank 0's value on every rank.
func Share[T any](ctx context.Context, c *engine.Comm, value T) (shared T, err error) {
	own := []T{}
	if c.Rank() == 0 {
		own = append(own, value)
	}
	all, err := exchange(own, func(out []byte) ([]byte, error) { return engine.Allgather(ctx, c, out, nil, nil) })
	if err != nil {
		return shared, err
	}
	return all[0], nil
}

// exchange passes values through a collective that joins the ranks' bytes.
func exchange[T any](own []T, join func(out []byte) ([]byte, error)) (all []T, err error) {
	out, err := json.Marshal(own)
	if err != nil {
		return nil, err
	}
	in, err := join(out)
	for parts := json.NewDecoder(bytes.NewReader(in)); err == nil && parts.More(); {
		var part []T
		err = parts.Decode(&part)
		all = append(all, part...)
	}
	return all, err
}

// A Place is where a rank runs. Host names alone may repeat.
type Place struct {
	Name string
	Node uint64
}

// GatherPlaces returns where each rank runs.
func GatherPlaces(ctx context.Context, c *engine.Comm) ([]Place, error) {
	name, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	return Gather(ctx, c, Place{name, machine.Node()})
}

// FirstOnEach returns the lowest index of each distinct place, in order.
func FirstOnEach(places []Place) (firsts []int) {
	seen := map[Place]bool{}
	for i, p := range places {
		if !seen[p] {
			seen[p], firsts = true, append(firsts, i)
		}
	}
	return firsts
}
