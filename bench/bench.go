// Package bench is the benchmark suite behind "tryst bench": its measurements,
// statistics, output formats and plots.
//
// All lists the benchmarks. Each has a file that runs it, such as sweep.go, and one
// that shows its results, such as sweep_view.go. Most time a Case (measure.go, lane.go).
//
// It is a part of the command, not API.
package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tryst/tryst/engine"
)

// A Benchmark is one entry of the suite.
type Benchmark struct {
	Name  string
	Short string // one line for people
	Kind  Kind
	// ManyPairs says that any even number of ranks can run it, and not only two.
	ManyPairs bool
	// Defaults has a Window, or a number of Goroutines, only if the benchmark uses one.
	Defaults Options

	run  func(ctx context.Context, j *job) error
	view view
}

// Automatic is a number of iterations that follows from Method.Time.
const Automatic = -1

// Options are the choices that a user has, beside the engine's settings.
type Options struct {
	Sizes Sizes `json:"sizes"`
	Method
	Limits Limits `json:"limits,omitzero"` // of a Tournament
}

// A Method says how one size is measured.
type Method struct {
	Iterations int           `json:"iterations"` // timed, or Automatic
	Warmup     int           `json:"warmup"`     // iterations before those, or Automatic
	Time       time.Duration `json:"time_ns"`    // of the timed iterations, if Automatic
	Window     int           `json:"window,omitempty"`
	Goroutines int           `json:"goroutines,omitempty"`
	Alloc      bool          `json:"alloc"`    // buffers come from engine.Alloc
	Fresh      bool          `json:"fresh"`    // every message is newly written
	Validate   bool          `json:"validate"` // as Fresh, and every byte is checked
}

// All lists the suite.
func All() []Benchmark {
	plain := Options{Sizes: Sizes{1, 4 << 20}, Method: Method{Iterations: Automatic, Warmup: Automatic, Time: 100 * time.Millisecond}}
	windowed, threaded, overlapped, grid := plain, plain, plain, plain
	windowed.Window = 64
	threaded.Goroutines = 8
	overlapped.Sizes.Min, overlapped.Time = 4<<10, 50*time.Millisecond
	grid.Sizes.Min, grid.Iterations, grid.Warmup, grid.Time = 16<<10, 24, 2, 0
	summed, spread, empty := plain, plain, plain
	summed.Sizes, spread.Sizes, empty.Sizes = Sizes{termBytes, 1 << 20}, Sizes{1, 1 << 20}, Sizes{}
	everyRank := Options{Sizes: Sizes{8, 8 << 10}, Method: Method{Iterations: 4, Time: time.Second, Validate: true}}
	everyHost := Options{
		Sizes{8, 1 << 20}, Method{Iterations: Automatic, Warmup: Automatic, Time: 50 * time.Millisecond, Window: 8, Validate: true},
		Limits{MinBandwidth: Limit{70, true}, MaxLatency: Limit{300, true}},
	}
	return []Benchmark{
		{"latency", "Ping-pong latency: half the round trip", PingPong, false, plain, sweep, latencyView},
		{"bw", "Bandwidth in one direction", Stream, false, windowed, sweep, bandwidthView},
		{"bibw", "Bandwidth in both directions at once", BiStream, false, windowed, sweep, bandwidthView},
		{"mbw-mr", "Total bandwidth and message rate of many pairs", Stream, true, windowed, sweep, rateView},
		{"multi-lat", "Latency with many pairs at once", PingPong, true, plain, sweep, latencyView},
		{"latency-mt", "Latency with many goroutines in each rank", PingPong, false, threaded, sweep, threadedView},
		{"overlap", "How much of a transfer hides behind computation", Arrival, false, overlapped, overlap, overlapView},
		{"scenarios", "Waiting time by arrival order, size and protocol", Arrival, false, grid, scenarios, scenariosView},
		{"allreduce", "Latency of Allreduce", Allreduce, false, summed, collectiveSweep, collectiveView},
		{"bcast", "Latency of Bcast", Bcast, false, spread, collectiveSweep, collectiveView},
		{"alltoall", "Latency of Alltoall", Alltoall, false, spread, collectiveSweep, collectiveView},
		{"barrier", "Latency of Barrier", Barrier, false, empty, collectiveSweep, barrierView},
		{"planned", "Planned channels against Send and Recv, and what a priority gains", Planned, false, windowed, planned, plannedView},
		{"channels", "Channels, memory and latency as ranks grow", AllToAll, false, everyRank, channels, channelsView},
		{"fabric", "Test every pair of hosts, and name what is slow or broken", Tournament, false, everyHost, fabric, fabricView},
	}
}

// Limits of the options. They keep a slip of the finger from exhausting memory.
const (
	maxIterations  = 10_000_000
	maxWindow      = 1 << 16
	maxGoroutines  = 1024
	maxBufferBytes = 4 << 30 // per rank and direction
)

// Check reports why b cannot run with these options on that many ranks, if so.
func (b Benchmark) Check(o Options, ranks int) error {
	paired := b.Kind != AllToAll && b.Kind != Tournament && !b.Kind.Collective()
	switch {
	case !paired && ranks < 2:
		return fmt.Errorf("%s needs 2 ranks or more, not %d", b.Name, ranks)
	case paired && !b.ManyPairs && ranks != 2:
		return fmt.Errorf("%s needs exactly 2 ranks, not %d; multi-lat and mbw-mr take more", b.Name, ranks)
	case paired && (ranks < 2 || ranks%2 != 0):
		return fmt.Errorf("%s pairs its ranks, so it needs an even number from 2 up, not %d", b.Name, ranks)
	case o.Sizes.Min > o.Sizes.Max:
		return fmt.Errorf("the smallest size, %d, is above the largest, %d: give both, as -m MIN:MAX", o.Sizes.Min, o.Sizes.Max)
	case b.Kind == Planned && o.Sizes.Min == 0:
		return errors.New("a planned channel has no empty messages: raise the smallest size")
	case b.Kind == AllToAll:
		return checkChannels(o, ranks)
	case b.Kind == Tournament && o.Sizes.Max == 0:
		return errors.New("bandwidth cannot be measured with empty messages: raise the largest size")
	case o.Iterations == Automatic && b.Defaults.Iterations == Automatic:
		if o.Time <= 0 {
			return errors.New("--time must be above zero, such as 100ms")
		}
	case o.Iterations < 1 || o.Iterations > maxIterations:
		return fmt.Errorf("--iterations must be from 1 to %d", maxIterations)
	}
	switch {
	case o.Warmup > maxIterations || o.Warmup < 0 && o.Warmup != b.Defaults.Warmup:
		return fmt.Errorf("--warmup must be from 0 to %d", maxIterations)
	case b.Defaults.Window > 0 && (o.Window < 1 || o.Window > maxWindow):
		return fmt.Errorf("--window-size must be from 1 to %d", maxWindow)
	case b.Defaults.Goroutines > 0 && (o.Goroutines < 1 || o.Goroutines > maxGoroutines):
		return fmt.Errorf("--goroutines must be from 1 to %d", maxGoroutines)
	case b.Kind.Collective():
		return checkCollective(b.Kind, o.Sizes, ranks)
	}
	largest := Case{Kind: b.Kind, Size: o.Sizes.Max, Method: o.Method}
	if need := largest.bufferBytes() * largest.lanes(); need > maxBufferBytes {
		return fmt.Errorf("the buffers would take %s, over the limit of %s: lower the size, the window or the number of goroutines",
			FormatSize(need), FormatSize(maxBufferBytes))
	}
	return nil
}

// A Progress function hears how many of a run's steps are done.
type Progress func(done, total int)

// A job is one rank's part in a run.
type job struct {
	comm     *engine.Comm
	kind     Kind
	options  Options
	progress Progress
	report   *Report // complete on rank 0 alone
}

// Run runs b on every rank of c. Only rank 0 calls progress, which may be nil,
// and gets a report.
func (b Benchmark) Run(ctx context.Context, c *engine.Comm, o Options, progress Progress) (*Report, error) {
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
	j := &job{c, b.Kind, o, progress, report}
	if err := b.run(ctx, j); err != nil {
		return nil, err
	}
	ranks, err := describeRanks(ctx, c)
	if err != nil || c.Rank() != 0 {
		return nil, err
	}
	j.report.Ranks = ranks
	return j.report, nil
}

func (j *job) caseOf(size int) Case {
	return Case{Kind: j.kind, Size: size, Method: j.options.Method}
}
