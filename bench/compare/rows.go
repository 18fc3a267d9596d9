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
	// unbound says that the ranks share two CPUs, where otherwise each is bound to its own.
	unbound bool
	// crowded says that there are more ranks than those CPUs.
	crowded bool
	// starts says that what is timed is the whole life of a job that only passes a barrier.
	starts bool
	// These say what the software adapter of an rdma arena plays.
	refusesRings, skipsCopies bool
}

var (
	shm     = arena{name: "shm", transport: "shm", ranks: 2}
	unbound = arena{name: "unbound", transport: "shm", ranks: 2, unbound: true}
	tcp     = arena{name: "tcp", transport: "tcp", ranks: 2}
	crowd   = arena{name: "crowd", transport: "shm", ranks: 8, unbound: true, crowded: true}

	// The rows of these arenas give the host's share of a message over RDMA, never the speed of a network.
	verbs       = arena{name: "rdma-host", transport: "rdma", ranks: 2}
	verbsBySend = arena{name: "rdma-host-send", transport: "rdma", ranks: 2, refusesRings: true}
	verbsNoCopy = arena{name: "rdma-host-nocopy", transport: "rdma", ranks: 2, skipsCopies: true}
)

func (o options) startArena() arena {
	return arena{name: "start", transport: "shm", ranks: o.starting, unbound: true, crowded: true, starts: true}
}

func (o options) arenas() []arena {
	return []arena{shm, unbound, crowd, tcp, verbs, verbsBySend, verbsNoCopy, o.startArena()}
}

// placements are the arenas of a row that runs both bound and unbound, or none for a wrong flag.
func (o options) placements() []arena {
	return map[string][]arena{"": {shm, unbound}, "bound": {shm}, "unbound": {unbound}}[o.only]
}

func (a arena) placement() string {
	if a.unbound {
		return "unbound"
	}
	return "bound"
}

// targets are the highest allowed ratios of our time to the best peer's; 0 is no target.
type targets struct{ installed, tuned float64 }

// A row is one line of the comparison. Rows of the same name differ in their placement, and share a line.
type row struct {
	name  string
	arena arena
	bench.Case
	timedRank int
	program   *program // in place of the Case
	burst     *burst   // likewise
	kernel    *kernel  // likewise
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

const (
	KiB = 1 << 10
	MiB = 1 << 20
)

// work gives the two ranks that many microseconds.
func work(first, second time.Duration) [2]time.Duration {
	return [2]time.Duration{first * time.Microsecond, second * time.Microsecond}
}

// sized returns k for messages of that size, with batches of some milliseconds at most.
func (o options) sized(k kernel, size int) *kernel {
	k.Size, k.Time = size, o.time
	switch {
	case k.Shape.pingPong():
		k.Batch = 128
	case k.Shape == training || size > 4*MiB:
		k.Batch = 1
	case k.Shape == alltoall:
		k.Batch = 4
	default:
		k.Batch = 16
	}
	return &k
}

// kernelRows lists the rows that are written as programs are.
func (o options) kernelRows() (rows []*row) {
	small, level, ahead := targets{0.9, 0.9}, targets{installed: 1}, targets{installed: 0.9}
	for _, line := range []struct {
		name string
		kernel
		targets
		sizes []int
	}{
		{"pingpong-wildcards", kernel{Shape: wildcards, Figure: oneHop}, small, []int{8}},
		{"pingpong-roomy", kernel{Shape: roomy, Figure: oneHop}, small, []int{8}},
		{"pingpong-pending", kernel{Shape: longPending, Figure: oneHop}, small, []int{8}},
		{"pingpong-probe", kernel{Shape: probed, Figure: oneHop}, small, []int{8}},
		{"pingpong-test", kernel{Shape: tested, Figure: oneHop}, small, []int{8}},
		{"pingpong-waitall", kernel{Shape: waitedAll, Figure: oneHop}, small, []int{8}},
		{"exchange", kernel{}, level, []int{8 * KiB, 64 * KiB, 256 * KiB, MiB, 4 * MiB}},
		{"exchange-even", kernel{Work: work(100, 100)}, level, []int{8 * KiB, 64 * KiB, 256 * KiB}},
		{"exchange-even", kernel{Work: work(400, 400)}, level, []int{2 * MiB}},
		{"exchange-cold", kernel{Cold: true}, level, []int{8 * KiB, 256 * KiB, 4 * MiB}},
		{"exchange-cold-even", kernel{Cold: true, Work: work(100, 100)}, level, []int{64 * KiB}},
		{"step-turns", kernel{Work: work(200, 600), Order: alternating}, targets{installed: 0.35}, []int{256 * KiB}},
		{"step-turns", kernel{Work: work(200, 600), Order: alternating}, targets{installed: 0.7}, []int{2 * MiB}},
		{"step-fixed", kernel{Work: work(200, 600)}, ahead, []int{256 * KiB, 2 * MiB}},
		{"step-random", kernel{Work: work(200, 600), Order: random}, ahead, []int{256 * KiB, 2 * MiB}},
		{"halo/calls", kernel{Shape: halo, Work: work(200, 200), Figure: inCalls}, ahead, []int{512 * KiB}},
		{"halo-turns/run", kernel{Shape: halo, Work: work(150, 300), Order: alternating, Figure: whole}, targets{installed: 0.85}, []int{512 * KiB}},
		{"allreduce-fresh", kernel{Shape: allreduce, Figure: inCalls}, ahead, []int{64 * KiB, MiB, 64 * MiB}},
		{"transpose/calls", kernel{Shape: alltoall, Work: work(500, 500), Figure: inCalls}, ahead, []int{2 * MiB}},
		{"alltoall-fresh", kernel{Shape: alltoall, Figure: inCalls}, level, []int{8, 256 * KiB}},
		{"training/run", kernel{Shape: training, Work: work(250, 250), Figure: whole}, targets{installed: 0.8}, []int{MiB}},
	} {
		for _, size := range line.sizes {
			for _, a := range o.placements() {
				rows = append(rows, &row{
					name: "shm/" + line.name + "/" + bench.FormatSize(size), arena: a,
					kernel: o.sized(line.kernel, size), targets: line.targets, times: map[*contender][]float64{},
				})
			}
		}
	}
	return rows
}

func (o options) allRows() []*row {
	rows := o.kernelRows()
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
	return append(rows, o.verbsRows()...)
}
