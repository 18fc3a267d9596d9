package bench

// compare/twin/twin.c repeats this file, lane.go and buffers.go for MPI
// libraries. Change the method in both places, or the comparison is unfair.

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/rendezvous"
)

// A Kind is what one iteration does. Except in a Ring or an Incast, each rank of the lower
// half leads a pair with its counterpart in the upper half.
type Kind string

// The kinds of iteration.
const (
	PingPong Kind = "ping-pong" // a message there and one back
	Stream   Kind = "stream"    // a window of messages, then an empty reply
	BiStream Kind = "bi-stream" // a window in each direction at once
	Ring     Kind = "ring"      // a message through every rank; neither Fresh nor Validate
	Arrival  Kind = "arrival"   // one message, with both sides following a Pattern
	Incast   Kind = "incast"    // a Stream from every other rank to rank 0

	// These are whole benchmarks, and not for Measure.
	RoundTrip  Kind = "round-trip" // a PingPong with the clock read around each
	Endurance  Kind = "endurance"  // RoundTrips and a Stream in turns, for a long time
	AllToAll   Kind = "all-to-all" // a message from every rank to every other
	Tournament Kind = "tournament" // a PingPong and a Stream from every host to every other
)

// A Case is one thing to measure.
type Case struct {
	Kind    Kind
	Size    int
	Pattern Pattern // of an Arrival
	Method
}

const (
	// WarmupMessages is the least that an automatic warm-up sends, so that an
	// adaptive library has seen the pattern.
	WarmupMessages = 40
	// MinBatches is the least automatic number of samples.
	MinBatches = 10
	// MaxBatches is the greatest.
	MaxBatches = 100_000
)

// Batch is the number of iterations between two readings of the clock: enough
// for microseconds to pass. It depends on the case alone, never on a speed, so
// that samples mean the same on every transport and in every library.
func (k Case) Batch() int {
	if k.Kind == Arrival || k.Kind.Collective() {
		return 1
	}
	batch := min(256<<10/(max(k.Size, 1)*k.window()), max(4, 64/k.window()))
	if k.Iterations != Automatic {
		batch = min(batch, k.Iterations)
	}
	return max(batch, 1)
}

func (k Case) window() int { return max(k.Window, 1) }
func (k Case) lanes() int  { return max(k.Goroutines, 1) }

// messagesPerIteration counts the payloads of one pair, or of the whole ring.
func (k Case) messagesPerIteration(ranks int) int {
	switch k.Kind {
	case PingPong, RoundTrip, BiStream:
		return 2 * k.window()
	case Ring:
		return ranks
	default:
		return k.window()
	}
}

// A Measurement is what one rank saw of a Case.
type Measurement struct {
	// Samples has the microseconds per message of each batch. In an Arrival it
	// has this rank's time inside calls, and in a collective the mean of all ranks'.
	Samples []float64
	// OwnMean is this rank's mean time in a collective.
	OwnMean float64
	// Stolen has, for each sample of an Arrival, the microseconds for which
	// something else had the CPU while this rank meant to compute.
	Stolen []float64
	// Rate is the messages per second of all goroutines, by the wall clock.
	Rate float64
	Path Path
}

// Measure warms a case up and times it. Every rank of c calls it alike.
func Measure(ctx context.Context, c *engine.Comm, k Case) (m Measurement, err error) {
	if k.Kind.Collective() {
		return measureCollective(ctx, c, k)
	}
	t, err := newTeam(ctx, c, k)
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, t.free()) }()

	batches, err := k.warmUp(ctx, t[0].messagesPerBatch, t.round)
	if err != nil {
		return m, err
	}
	before := t.path()
	elapsed, err := t.round(ctx, batches)
	if err != nil {
		return m, err
	}
	m.Path = t.path().since(before)
	for _, l := range t {
		m.Samples = append(m.Samples, l.samples...)
		m.Stolen = append(m.Stolen, l.stolen...)
		// Even without Validate, speed does not count if the last message is wrong.
		err = errors.Join(err, l.check())
	}
	m.Rate = float64(len(m.Samples)*t[0].messagesPerBatch) / elapsed.Seconds()
	return m, err
}

// A team is a rank's lanes, one for each goroutine.
type team []*lane

func newTeam(ctx context.Context, c *engine.Comm, k Case) (team, error) {
	var t team
	lanes := k.lanes()
	if k.Kind == Incast && c.Rank() == 0 {
		lanes = c.Size() - 1 // so that a slow sender holds up no other
	}
	for i := range lanes {
		l, err := newLane(c, k, i)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("buffers for messages of %d bytes: %w", k.Size, err), t.free())
		}
		t = append(t, l)
	}
	runtime.GC() // so that the buffers start no collection while the clock runs
	for i, l := range t {
		if k.Kind == Ring || i > 0 && l.to == t[0].to {
			break
		}
		// The first message connects the pair, which would spoil warmUp's estimate.
		if err := l.meet(ctx); err != nil {
			return nil, errors.Join(err, t.free())
		}
	}
	return t, nil
}

func (t team) free() (err error) {
	for _, l := range t {
		err = errors.Join(err, l.free())
	}
	return err
}

// warmUp runs the untimed iterations, and returns how many batches to time.
func (k Case) warmUp(ctx context.Context, messagesPerBatch int, round func(context.Context, int) (time.Duration, error)) (int, error) {
	batches, goal := ceilDiv(WarmupMessages, messagesPerBatch), k.Time/3
	if k.Warmup != Automatic {
		batches, goal = ceilDiv(k.Warmup, k.Batch()), 0
		if k.Iterations == Automatic {
			batches = max(batches, 1) // there is no estimate without one
		}
	}
	var perBatch time.Duration // in the longest round
	for longest := 0; batches > 0; {
		elapsed, err := round(ctx, batches)
		if err != nil {
			return 0, err
		}
		if batches >= longest {
			longest, perBatch = batches, elapsed/time.Duration(batches)+1
		}
		goal -= elapsed
		batches = min(int(goal/perBatch), 8*batches, MaxBatches)
	}
	if k.Iterations != Automatic {
		return ceilDiv(k.Iterations, k.Batch()), nil
	}
	return min(max(int(k.Time/perBatch), MinBatches), MaxBatches), nil
}

// round runs that many batches on every lane.
func (t team) round(ctx context.Context, batches int) (time.Duration, error) {
	for _, l := range t {
		l.reserve(batches)
	}
	return slowest(ctx, t[0].comm, func() error { return t.run(ctx, batches) })
}

// runFor runs rounds until they have taken d, and calls ended after each. The rounds are short, so
// that the end is near d whatever happens to the speed, and so that their samples take little memory.
func (t team) runFor(ctx context.Context, d time.Duration, ended func(batches int, elapsed time.Duration)) error {
	const longestRound = 100 * time.Millisecond
	for batches := 1; d > 0; {
		elapsed, err := t.round(ctx, batches)
		if err != nil {
			return err
		}
		ended(batches, elapsed)
		d -= elapsed
		perBatch := elapsed/time.Duration(batches) + 1
		batches = min(int(min(d, longestRound)/perBatch)+1, 8*batches, MaxBatches)
	}
	return nil
}

// slowest starts all ranks together and returns how long the slowest took, so that
// all draw the same conclusions from it.
func slowest(ctx context.Context, c *engine.Comm, run func() error) (time.Duration, error) {
	if err := c.Barrier(ctx); err != nil {
		return 0, err
	}
	start := now()
	if err := run(); err != nil {
		return 0, err
	}
	elapsed := []time.Duration{now() - start}
	err := engine.Allreduce(ctx, c, elapsed, engine.Max)
	return elapsed[0], err
}

func (t team) run(ctx context.Context, batches int) error {
	if len(t) == 1 {
		return t[0].run(ctx, batches)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var running sync.WaitGroup
	for _, l := range t {
		running.Go(func() {
			if err := l.run(ctx, batches); err != nil {
				cancel(err)
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}

// path returns the rank's totals so far, without the messages that only
// synchronise a pair.
func (t team) path() Path {
	stats := t[0].comm.Stats()
	total := Path{}.plus(Path{stats.Messages, stats.Moved})
	for _, l := range t {
		total.Protocols[rendezvous.Eager.String()] -= l.signals
	}
	return total
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

var epoch = time.Now()

// now reads the monotonic clock alone, which costs half as much as time.Now.
func now() time.Duration { return time.Since(epoch) }

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
