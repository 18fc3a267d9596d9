package main

import (
	"fmt"

	"github.com/tryst/tryst/bench"
)

// An arena is the kind of job that a row needs.
type arena struct {
	name      string
	transport string
	ranks     int
	// crowded says that the ranks share two CPUs, where otherwise each is bound to its own.
	crowded bool
}

var (
	shm  = arena{"shm", "shm", 2, false}
	tcp  = arena{"tcp", "tcp", 2, false}
	ring = arena{"ring", "shm", 8, true}

	arenas = []arena{shm, ring, tcp}
)

// targets are the highest allowed ratios of our time to the best peer's; 0 is no target.
type targets struct{ installed, tuned float64 }

// A row is one line of the comparison.
type row struct {
	name  string
	arena arena
	bench.Case
	timedRank int
	targets

	// times has, for each contender, the microseconds per message in each round.
	times map[*contender][]float64
}

func allRows() []*row {
	const KiB, MiB = 1 << 10, 1 << 20
	var rows []*row
	add := func(a arena, what string, k bench.Case, t targets, sizes ...int) {
		for _, k.Size = range sizes {
			r := &row{
				name:  fmt.Sprintf("%s/%s/%s", a.transport, what, bench.FormatSize(k.Size)),
				arena: a, Case: k, targets: t, times: map[*contender][]float64{},
			}
			if k.Pattern == bench.SendComputes {
				r.timedRank = 1
			}
			rows = append(rows, r)
		}
	}
	pingPong := func(m bench.Method) bench.Case { return bench.Case{Kind: bench.PingPong, Method: m} }
	arrival := func(p bench.Pattern) bench.Case { return bench.Case{Kind: bench.Arrival, Pattern: p} }
	cached, stream := pingPong(bench.Method{}), bench.Case{Kind: bench.Stream, Method: bench.Method{Window: 64}}

	add(shm, "pingpong", cached, targets{tuned: 1}, 8, 128, KiB, 8*KiB, 16*KiB, 64*KiB)
	add(shm, "pingpong", cached, targets{0.5, 1}, MiB, 4*MiB)
	add(shm, "pingpong-fresh", pingPong(bench.Method{Fresh: true}), targets{0.5, 1}, MiB, 4*MiB)
	add(shm, "pingpong-alloc", pingPong(bench.Method{Alloc: true}), targets{tuned: 0.5}, 64*KiB, MiB, 4*MiB)
	add(shm, "stream", stream, targets{tuned: 1}, 8, KiB, 64*KiB)
	add(shm, "send-to-busy", arrival(bench.RecvComputes), targets{installed: 0.25}, 256*KiB, 2*MiB)
	add(shm, "send-to-late", arrival(bench.RecvLate), targets{installed: 0.1}, 256*KiB)
	add(shm, "recv-from-busy", arrival(bench.SendComputes), targets{installed: 1}, 256*KiB, 2*MiB)
	add(ring, "ring-of-8", bench.Case{Kind: bench.Ring}, targets{installed: 1}, 8)
	add(tcp, "pingpong", cached, targets{installed: 1}, 8, KiB, 8*KiB)
	add(tcp, "pingpong", cached, targets{installed: 0.6}, 64*KiB)
	add(tcp, "pingpong", cached, targets{installed: 1}, MiB, 4*MiB)
	add(tcp, "stream", stream, targets{installed: 0.2}, 8)
	return rows
}
