package main

import (
	"fmt"
	"time"

	"github.com/tryst/tryst/bench"
)

// An arena is the kind of job that a row needs.
type arena struct {
	name      string
	transport string
	ranks     int
	// crowded says that the ranks share two CPUs, where otherwise each is bound to its own.
	crowded bool
	// starts says that what is timed is the whole life of a job that only passes a barrier.
	starts bool
}

var (
	shm   = arena{name: "shm", transport: "shm", ranks: 2}
	tcp   = arena{name: "tcp", transport: "tcp", ranks: 2}
	crowd = arena{name: "crowd", transport: "shm", ranks: 8, crowded: true}
)

func (o options) startArena() arena {
	return arena{name: "start", transport: "shm", ranks: o.starting, crowded: true, starts: true}
}

func (o options) arenas() []arena { return []arena{shm, crowd, tcp, o.startArena()} }

// targets are the highest allowed ratios of our time to the best peer's; 0 is no target.
type targets struct{ installed, tuned float64 }

// A row is one line of the comparison.
type row struct {
	name  string
	arena arena
	bench.Case
	timedRank int
	program   *program // in place of the Case
	burst     *burst   // likewise
	// second, if any, gets the second figure of this row's measurements, and is not measured itself.
	second   *row
	isSecond bool
	targets

	// times has, for each contender, the microseconds in each round.
	times map[*contender][]float64
}

// roundsOf is how often r is measured.
func (o options) roundsOf(r *row) int {
	if r.arena.starts {
		return (o.rounds + roundsPerStart - 1) / roundsPerStart
	}
	return o.rounds
}

func (o options) allRows() []*row {
	const KiB, MiB = 1 << 10, 1 << 20
	var rows []*row
	newRow := func(a arena, what string, t targets) *row {
		rows = append(rows, &row{name: a.transport + "/" + what, arena: a, targets: t, times: map[*contender][]float64{}})
		return rows[len(rows)-1]
	}
	add := func(a arena, what string, k bench.Case, t targets, sizes ...int) {
		for _, k.Size = range sizes {
			r := newRow(a, what+"/"+bench.FormatSize(k.Size), t)
			if r.Case = k; k.Pattern == bench.SendComputes {
				r.timedRank = 1
			}
		}
	}
	pingPong := func(m bench.Method) bench.Case { return bench.Case{Kind: bench.PingPong, Method: m} }
	arrival := func(p bench.Pattern) bench.Case { return bench.Case{Kind: bench.Arrival, Pattern: p} }
	cached, stream := pingPong(bench.Method{}), bench.Case{Kind: bench.Stream, Method: bench.Method{Window: 64}}

	add(shm, "pingpong", cached, targets{tuned: 0.8}, 8)
	add(shm, "pingpong", cached, targets{tuned: 1}, 128, KiB, 8*KiB, 16*KiB, 64*KiB)
	add(shm, "pingpong", cached, targets{0.5, 0.9}, MiB, 4*MiB)
	add(shm, "pingpong-fresh", pingPong(bench.Method{Fresh: true}), targets{0.5, 0.9}, MiB, 4*MiB)
	add(shm, "pingpong-alloc", pingPong(bench.Method{Alloc: true}), targets{tuned: 0.5}, 64*KiB, MiB, 4*MiB)
	add(shm, "stream", stream, targets{tuned: 1 / 1.5}, 8)
	add(shm, "stream", stream, targets{tuned: 1}, KiB, 64*KiB)
	add(shm, "send-to-busy", arrival(bench.RecvComputes), targets{installed: 0.25}, 256*KiB, 2*MiB)
	add(shm, "send-to-late", arrival(bench.RecvLate), targets{installed: 0.1}, 256*KiB)
	add(shm, "recv-from-busy", arrival(bench.SendComputes), targets{installed: 1}, 256*KiB, 2*MiB)
	add(crowd, "ring-of-8", bench.Case{Kind: bench.Ring}, targets{installed: 1}, 8)
	collectives := func(a arena, suffix string, t targets) {
		add(a, "allreduce"+suffix, bench.Case{Kind: bench.Allreduce}, t, 8, MiB)
		add(a, "bcast"+suffix, bench.Case{Kind: bench.Bcast}, t, 8, MiB)
		add(a, "alltoall"+suffix, bench.Case{Kind: bench.Alltoall}, t, 8, 256*KiB)
		newRow(a, "barrier"+suffix, t).Kind = bench.Barrier
	}
	collectives(shm, "", targets{tuned: 1})
	collectives(crowd, "-of-8", targets{installed: 1})
	for _, p := range []program{{"stencil", [2]int{2048, 20}}, {"sweep", [2]int{2048, 128}}} {
		calls, run := newRow(shm, p.Name+"/calls", targets{installed: 0.5}), newRow(shm, p.Name+"/run", targets{})
		calls.program, calls.second, run.isSecond = &p, run, true
	}
	newRow(o.startArena(), fmt.Sprint("start-of-", o.starting), targets{installed: 1})
	add(tcp, "pingpong", cached, targets{installed: 1}, 8, KiB, 8*KiB)
	add(tcp, "pingpong", cached, targets{installed: 0.6}, 64*KiB)
	add(tcp, "pingpong", cached, targets{installed: 1}, MiB, 4*MiB)
	add(tcp, "stream", stream, targets{tuned: 0.5}, 8)
	for _, n := range []int{3, 4, 8, 32} {
		name := fmt.Sprint("burst-of-", n)
		delay, run := newRow(tcp, name+"/delay", targets{installed: 2}), newRow(tcp, name+"/run", targets{installed: 1.05})
		delay.burst = &burst{Messages: n, Size: 64, Compute: 5 * time.Millisecond, Warmup: 2, Steps: 8}
		delay.second, run.isSecond = run, true
	}
	return rows
}
