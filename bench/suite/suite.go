// Package suite lists the benchmarks of "tryst bench", runs one on a communicator, and compares its
// report with a stored one.
//
// It is a part of the command, not API.
package suite

import (
	"context"
	"slices"
	"time"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/fabric"
	"github.com/tryst/tryst/engine"
)

// A Benchmark is one entry of the suite.
type Benchmark struct {
	Name  string
	Short string // one line for people
	Kind  bench.Kind
	Ranks Ranks
	// Defaults has a Window, a number of Goroutines and so on only if the benchmark uses one.
	Defaults Options

	// growth is the factor from one size to the next, or 0 if there is not a result for each size.
	growth int
	run    func(ctx context.Context, j *job) error
}

// Ranks says on how many ranks a benchmark runs.
type Ranks int

// The numbers of ranks.
const (
	Two      Ranks = iota
	Pairs          // any even number
	TwoPairs       // any even number from 4
	Many           // any number from 2
)

// Options are the choices that a user has, beside the engine's settings.
type Options struct {
	bench.Options
	Limits fabric.Limits `json:"limits,omitzero"`
}

// All lists the suite.
func All() []Benchmark {
	sized := func(least, most int, change func(*Options)) (o Options) {
		o.Sizes = bench.Sizes{Min: least, Max: most}
		o.Iterations, o.Warmup, o.Time = bench.Automatic, bench.Automatic, 100*time.Millisecond
		if change != nil {
			change(&o)
		}
		return o
	}
	plain, summed, spread, empty := sized(1, 4<<20, nil), sized(bench.TermBytes, 1<<20, nil), sized(1, 1<<20, nil), sized(0, 0, nil)
	windowed := sized(1, 4<<20, func(o *Options) { o.Window = 64 })
	threaded := sized(1, 4<<20, func(o *Options) { o.Goroutines = 8 })
	overlapped := sized(4<<10, 4<<20, func(o *Options) { o.Time = 50 * time.Millisecond })
	grid := sized(16<<10, 4<<20, func(o *Options) { o.Iterations, o.Warmup, o.Time = 24, 2, 0 })
	single := sized(8, 8, func(o *Options) { o.Time = 2 * time.Second })
	loaded := sized(8, 8, func(o *Options) { o.Time, o.Window, o.LoadSize = 2*time.Second, 16, 1<<20 })
	converging := sized(1<<10, 1<<20, func(o *Options) { o.Window = 16 })
	shuffled := sized(1<<20, 1<<20, func(o *Options) { o.Window, o.Pairings, o.Seed = 16, 16, 1 })
	lasting := sized(8, 1<<20, func(o *Options) { o.Time, o.Window, o.Duration, o.Intervals = 0, 16, time.Minute, 20 })
	everyRank := sized(8, 8<<10, func(o *Options) { o.Iterations, o.Warmup, o.Time, o.Validate = 4, 0, time.Second, true })
	everyHost := sized(8, 1<<20, func(o *Options) {
		o.Time, o.Window, o.Validate, o.Limits = 50*time.Millisecond, 8, true, fabric.UsualLimits
	})
	collective := func(kind bench.Kind, short string, o Options) Benchmark {
		return Benchmark{string(kind), short, kind, Many, o, 2, collectives}
	}
	return []Benchmark{
		{"latency", "Ping-pong latency: half the round trip", bench.PingPong, Two, plain, 2, sweep},
		{"bw", "Bandwidth in one direction", bench.Stream, Two, windowed, 2, sweep},
		{"bibw", "Bandwidth in both directions at once", bench.BiStream, Two, windowed, 2, sweep},
		{"mbw-mr", "Total bandwidth and message rate of many pairs", bench.Stream, Pairs, windowed, 2, sweep},
		{"multi-lat", "Latency with many pairs at once", bench.PingPong, Pairs, plain, 2, sweep},
		{"latency-mt", "Latency with many goroutines in each rank", bench.PingPong, Two, threaded, 2, sweep},
		{"tail", "Percentiles and a histogram of single round trips", bench.RoundTrip, Pairs, single, 2, tails},
		{"overlap", "How much of a transfer hides behind computation", bench.Arrival, Two, overlapped, 2, overlaps},
		{"scenarios", "Waiting time by arrival order, size and protocol", bench.Arrival, Two, grid, 4, scenarios},
		collective(bench.Allreduce, "Latency of Allreduce", summed),
		collective(bench.Bcast, "Latency of Bcast", spread),
		collective(bench.Alltoall, "Latency of Alltoall", spread),
		collective(bench.Barrier, "Latency of Barrier", empty),
		collective(bench.Scan, "Latency of Scan", summed),
		collective(bench.Exscan, "Latency of Exscan", summed),
		collective(bench.ReduceScatter, "Latency of ReduceScatter", summed),
		collective(bench.Iallreduce, "Latency and overlap of Iallreduce", summed),
		collective(bench.Ibcast, "Latency and overlap of Ibcast", spread),
		collective(bench.Ibarrier, "Latency and overlap of Ibarrier", empty),
		{"planned", "Planned channels against Send and Recv, and what a priority gains", bench.Planned, Two, windowed, 2, planned},
		{"channels", "Channels, memory and latency as ranks grow", bench.AllToAll, Many, everyRank, 0, scales},
		{"fabric", "Test every pair of hosts and every port, and name what is slow or broken", bench.Tournament, Many, everyHost, 0, testFabric},
		{"incast", "Bandwidth from all ranks to one", bench.Incast, Many, converging, 2, incast},
		{"bisection", "Total bandwidth of random pairings of the ranks", bench.BiStream, Many, shuffled, 2, bisection},
		{"congestion", "Round trips of one pair, alone and while the other pairs load the network", bench.RoundTrip, TwoPairs, loaded, 2, congestion},
		{"drift", "Latency and bandwidth over a long run", bench.Endurance, Pairs, lasting, 0, drift},
	}
}

// Named returns the benchmark of that name, which must be one of the suite's.
func Named(name string) Benchmark {
	all := All()
	return all[slices.IndexFunc(all, func(b Benchmark) bool { return b.Name == name })]
}

// Run runs b on every rank of c. Only rank 0 calls progress, which may be nil,
// and gets a report.
func (b Benchmark) Run(ctx context.Context, c *engine.Comm, o Options, progress bench.Progress) (*Report, error) {
	if err := b.Check(o, c.Size()); err != nil {
		return nil, err
	}
	if progress == nil || c.Rank() != 0 {
		progress = func(int, int) {}
	}
	report, err := newReport(b.Name, o)
	if err != nil {
		return nil, err
	}
	if err := b.run(ctx, &job{bench.NewJob(c, b.Kind, o.Options, progress), c, progress, report}); err != nil {
		return nil, err
	}
	if report.Ranks, err = describeRanks(ctx, c); err != nil || c.Rank() != 0 {
		return nil, err
	}
	return report, nil
}

// A job is one rank's part in a run. Each function below fills in one part of its report.
type job struct {
	*bench.Job
	comm     *engine.Comm
	progress bench.Progress
	report   *Report
}

func sweep(ctx context.Context, j *job) (err error) {
	j.report.Rows, err = j.Sweep(ctx)
	return err
}

func tails(ctx context.Context, j *job) (err error) {
	j.report.Tails, err = j.Tails(ctx)
	return err
}

func overlaps(ctx context.Context, j *job) (err error) {
	j.report.Overlaps, err = j.Overlaps(ctx)
	return err
}

func scenarios(ctx context.Context, j *job) (err error) {
	j.report.Protocol = "each in turn"
	j.report.Cells, err = j.Scenarios(ctx)
	return err
}

func collectives(ctx context.Context, j *job) (err error) {
	j.report.Collectives, err = j.Collectives(ctx)
	return err
}

func planned(ctx context.Context, j *job) (err error) {
	j.report.Planned, err = j.Planned(ctx)
	return err
}

func scales(ctx context.Context, j *job) (err error) {
	j.report.Scales, err = j.Scales(ctx)
	return err
}

func testFabric(ctx context.Context, j *job) (err error) {
	j.report.Fabric, err = fabric.Test(ctx, j.comm, j.report.Options.Options, j.report.Options.Limits, j.progress)
	return err
}

func incast(ctx context.Context, j *job) (err error) {
	j.report.Loads, err = j.Incast(ctx)
	return err
}

func bisection(ctx context.Context, j *job) (err error) {
	j.report.Loads, err = j.Bisection(ctx)
	return err
}

func congestion(ctx context.Context, j *job) (err error) {
	j.report.Congestion, err = j.Congestion(ctx)
	return err
}

func drift(ctx context.Context, j *job) (err error) {
	j.report.Drift, err = j.Drift(ctx)
	return err
}
