// Job is a user's program. It checks messages between all pairs, and every collective.
package main

import (
	"context"
	"fmt"
	"log"
	"runtime"
	"slices"

	"github.com/tryst/tryst/engine"
)

var ctx = context.Background()

func main() {
	log.SetFlags(log.Lshortfile)
	world, err := engine.Init(ctx)
	check(err)
	for _, n := range []int{0, 1, 1000, 1025, 1<<18 + 1} {
		exchange(world, n)
		collectives(world, n)
	}
	var protocols []string
	for name, count := range world.Stats().Messages {
		if count > 0 {
			protocols = append(protocols, name)
		}
	}
	slices.Sort(protocols)
	fmt.Println(world.Rank(), runtime.GOARCH, world.Transport((world.Rank()+1)%world.Size()), protocols)
	check(world.Close(ctx))
}

// exchange has each message come once at any time, and once after its receive, which receiver-put needs.
func exchange(c *engine.Comm, n int) {
	const data, ready = 0, 1
	rank, size := c.Rank(), c.Size()
	for step := 1; step < size; step++ {
		to, from, in := (rank+step)%size, (rank+size-step)%size, make([]float64, n)
		status, err := engine.Sendrecv(ctx, c, to, data, values(n, rank), from, data, in)
		check(err)
		same(in[:status.Count], values(n, from))

		clear(in)
		receive := engine.Irecv(c, from, data, in)
		_, err = engine.Sendrecv[byte](ctx, c, from, ready, nil, to, ready, nil)
		check(err)
		check(engine.Send(ctx, c, to, data, values(n, rank)))
		check(engine.WaitAll(ctx, receive))
		same(in, values(n, from))
	}
}

func collectives(c *engine.Comm, n int) {
	rank, size := c.Rank(), c.Size()
	root, sum := size-1, make([]float64, n)
	var parts [][]float64
	for r := range size {
		parts = append(parts, values(n, r))
		for i, v := range parts[r] {
			sum[i] += v
		}
	}
	all := slices.Concat(parts...)
	room := func() []float64 { return make([]float64, len(all)) }

	buf := values(n, rank)
	check(engine.Bcast(ctx, c, root, buf))
	same(buf, parts[root])

	buf = values(n, rank)
	check(engine.Allreduce(ctx, c, buf, engine.Sum))
	same(buf, sum)

	buf = values(n, rank)
	check(engine.Reduce(ctx, c, root, buf, engine.Sum))
	got, err := engine.Gather(ctx, c, root, parts[rank], room(), nil)
	check(err)
	if rank == root {
		same(buf, sum)
		same(got, all)
	}

	got, err = engine.Allgather(ctx, c, parts[rank], room(), nil)
	check(err)
	same(got, all)

	got, err = engine.Scatter(ctx, c, root, parts, room())
	check(err)
	same(got, parts[rank])

	got, err = engine.Alltoall(ctx, c, parts, room(), nil)
	check(err)
	same(got, slices.Repeat(parts[rank], size))

	check(c.Barrier(ctx))
}

// values differ by rank and by place, and add up exactly in any order.
func values(n, rank int) []float64 {
	v := make([]float64, n)
	for i := range v {
		v[i] = float64(i*64+rank) + 0.25
	}
	return v
}

func same(got, want []float64) {
	if !slices.Equal(got, want) {
		fail(fmt.Sprintf("got %d values that are not the %d wanted", len(got), len(want)))
	}
}

func check(err error) {
	if err != nil {
		fail(err.Error())
	}
}

func fail(text string) {
	_ = log.Output(3, text)
	panic("failed")
}
