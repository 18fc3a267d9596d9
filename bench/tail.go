package bench

import (
	"context"
	"errors"
	"math/bits"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/tryst/tryst/engine"
)

// longestTrip is the most that a histogram tells apart. With three digits, it takes 264 KiB
// however many round trips it counts.
const longestTrip = time.Hour

// A Tail describes whole round trips that were timed one by one, over all pairs. Its
// percentiles are right to 0.1%.
type Tail struct {
	Size int     `json:"size"`
	Time Summary `json:"round_trip"`
	P999 float64 `json:"p999_us"`
	Max  float64 `json:"max_us"`
	// Histogram runs from the fastest round trip to the slowest, in bins that double in width.
	Histogram []Bin `json:"histogram,omitempty"`
}

// A Bin counts the round trips that took from half of Below up to Below.
type Bin struct {
	Below float64 `json:"below_us"`
	Count int64   `json:"count"`
}

// Tails measures round trips at each size.
func (j *Job) Tails(ctx context.Context) (tails []Tail, err error) {
	sizes := j.options.Sizes.List(2)
	j.progress(0, len(sizes))
	for i, size := range sizes {
		tail, err := measureTail(ctx, j.comm, j.caseOf(size))
		if err != nil {
			return nil, err
		}
		tails = append(tails, tail)
		j.progress(i+1, len(sizes))
	}
	return tails, nil
}

func measureTail(ctx context.Context, c *engine.Comm, k Case) (tail Tail, err error) {
	k.Kind, k.Window = RoundTrip, 0
	t, err := newTeam(ctx, c, k)
	if err != nil {
		return tail, err
	}
	defer func() { err = errors.Join(err, t.free()) }()
	batches, err := k.warmUp(ctx, t[0].messagesPerBatch, t.round)
	if err != nil {
		return tail, err
	}
	t[0].trips.Reset()
	if k.Iterations == Automatic {
		err = t.runFor(ctx, k.Time, func(int, time.Duration) {})
	} else {
		_, err = t.round(ctx, batches)
	}
	if err != nil {
		return tail, err
	}
	return t[0].takeTail(ctx)
}

func newHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(longestTrip), 3) }

// timeTrips is pass, with a reading of the clock between one round trip and the next.
func (l *lane) timeTrips(ctx context.Context) error {
	if !l.leader {
		return l.pass(ctx)
	}
	start := now()
	for i, out := range l.out.messages {
		if err := engine.Send(ctx, l.comm, l.to, l.tag, out); err != nil {
			return err
		}
		if _, err := engine.Recv(ctx, l.comm, l.from, l.tag, l.in.messages[i]); err != nil {
			return err
		}
		end := now()
		if err := l.trips.RecordValue(int64(min(end-start, longestTrip))); err != nil {
			return err
		}
		start = end
	}
	return nil
}

// takeTail returns the round trips of all ranks on rank 0, and starts counting anew.
func (l *lane) takeTail(ctx context.Context) (Tail, error) {
	if err := l.check(); err != nil {
		return Tail{}, err
	}
	all := l.trips.Export()
	l.trips.Reset()
	if err := engine.Reduce(ctx, l.comm, 0, all.Counts, engine.Sum); err != nil || l.comm.Rank() != 0 {
		return Tail{}, err
	}
	return describeTail(l.Size, hdrhistogram.Import(all)), nil
}

func describeTail(size int, h *hdrhistogram.Histogram) Tail {
	at := func(percentile float64) float64 { return micros(time.Duration(h.ValueAtPercentile(percentile))) }
	tail := Tail{
		Size: size, P999: at(99.9), Max: micros(time.Duration(h.Max())),
		Time: Summary{Samples: int(h.TotalCount()), Mean: h.Mean() / 1e3, Median: at(50), P99: at(99), Spread: spreadOf(at(10), at(50), at(90))},
	}
	first := bits.Len64(uint64(h.Min()))
	for bin := first; bin <= bits.Len64(uint64(h.Max())); bin++ {
		tail.Histogram = append(tail.Histogram, Bin{Below: micros(1 << bin)})
	}
	for _, bar := range h.Distribution() {
		if bar.Count > 0 {
			tail.Histogram[bits.Len64(uint64(bar.From))-first].Count += bar.Count
		}
	}
	return tail
}
