package suite

import (
	"errors"
	"fmt"
	"time"

	"github.com/tryst/tryst/bench"
)

// Limits of the options. They keep a slip of the finger from exhausting memory.
const (
	maxIterations = 10_000_000
	maxWindow     = 1 << 16
	maxRepeats    = 10_000 // pairings, or intervals
	minInterval   = 10 * time.Millisecond
)

// Check reports why b cannot run with these options on that many ranks, if so.
func (b Benchmark) Check(o Options, ranks int) error {
	paired := b.Ranks != Many
	switch {
	case !paired && ranks < 2:
		return fmt.Errorf("%s needs 2 ranks or more, not %d", b.Name, ranks)
	case b.Ranks == Two && ranks != 2:
		return fmt.Errorf("%s needs exactly 2 ranks, not %d; multi-lat and mbw-mr take more", b.Name, ranks)
	case b.Ranks == TwoPairs && (ranks < 4 || ranks%2 != 0):
		return fmt.Errorf("%s needs a pair to measure and others to make the load, so an even number of ranks from 4 up, not %d", b.Name, ranks)
	case paired && (ranks < 2 || ranks%2 != 0):
		return fmt.Errorf("%s pairs its ranks, so it needs an even number from 2 up, not %d", b.Name, ranks)
	case o.Sizes.Min > o.Sizes.Max:
		return fmt.Errorf("the smallest size, %d, is above the largest, %d: give both, as -m MIN:MAX", o.Sizes.Min, o.Sizes.Max)
	case b.Kind == bench.Planned && o.Sizes.Min == 0:
		return errors.New("a planned channel has no empty messages: raise the smallest size")
	case b.Kind == bench.AllToAll:
		return checkChannels(o, ranks)
	case (b.Kind == bench.Tournament || b.Kind == bench.Endurance) && o.Sizes.Max == 0:
		return errors.New("bandwidth cannot be measured with empty messages: raise the largest size")
	case b.Kind == bench.Endurance:
		if o.Intervals < 2 || o.Intervals > maxRepeats || o.Duration/time.Duration(o.Intervals) < minInterval {
			return fmt.Errorf("--intervals must be from 2 to %d, and --duration must give each %v or more", maxRepeats, minInterval)
		}
	case o.Iterations == bench.Automatic && b.Defaults.Iterations == bench.Automatic:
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
	case b.Defaults.Goroutines > 0 && (o.Goroutines < 1 || o.Goroutines > bench.MaxGoroutines):
		return fmt.Errorf("--goroutines must be from 1 to %d", bench.MaxGoroutines)
	case b.Defaults.Pairings > 0 && (o.Pairings < 1 || o.Pairings > maxRepeats):
		return fmt.Errorf("--pairings must be from 1 to %d", maxRepeats)
	case b.Defaults.LoadSize > 0 && o.LoadSize < 1:
		return errors.New("empty messages make no load: raise --load-size")
	case b.Kind.Collective():
		return checkCollective(b.Kind, o.Sizes, ranks)
	}
	largest := bench.Case{Kind: b.Kind, Size: o.Sizes.Max, Method: o.Method}
	if b.Kind == bench.RoundTrip {
		largest.Window = 0 // which is that of the load
	}
	load := bench.Case{Kind: bench.BiStream, Size: o.LoadSize, Method: o.Method}
	if need := max(largest.Memory(ranks), load.Memory(ranks)); need > bench.MaxBufferBytes {
		return fmt.Errorf("the buffers would take %s, over the limit of %s: lower the size, the window or the number of goroutines",
			bench.FormatSize(need), bench.FormatSize(bench.MaxBufferBytes))
	}
	return nil
}

func checkChannels(o Options, ranks int) error {
	switch {
	case o.Iterations < 1 || o.Iterations > maxIterations:
		return fmt.Errorf("--iterations must be from 1 to %d", maxIterations)
	case o.Time < 0:
		return errors.New("--time cannot be negative; 0 leaves latency out")
	case o.Sizes.Max > bench.MaxBufferBytes/ranks:
		return fmt.Errorf("the buffers would pass the limit of %s: lower the size or the number of ranks", bench.FormatSize(bench.MaxBufferBytes))
	}
	return nil
}

func checkCollective(k bench.Kind, sizes bench.Sizes, ranks int) error {
	switch {
	case k.Sums() && (sizes.Min == 0 || sizes.Min%bench.TermBytes != 0):
		return fmt.Errorf("%s sums 32-bit integers, so the smallest size must be a positive multiple of %d, not %d", k, bench.TermBytes, sizes.Min)
	case k == bench.Alltoall && sizes.Max > bench.MaxBufferBytes/ranks:
		return fmt.Errorf("the buffers would pass the limit of %s: lower the size or the number of ranks", bench.FormatSize(bench.MaxBufferBytes))
	}
	return nil
}
