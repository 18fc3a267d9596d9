package bench

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A Drift is a long run, cut into intervals. Its percentages say by how much the median of the last
// quarter of the intervals is above that of the first quarter.
type Drift struct {
	Intervals []Interval `json:"intervals"`
	Latency   float64    `json:"round_trip_change_percent"`
	Bandwidth float64    `json:"bandwidth_change_percent"`
}

// An Interval has round trips of the smallest size for half of its time, and then a stream of the largest.
type Interval struct {
	Start     float64 `json:"start_s"`
	Tail      Tail    `json:"tail"`     // without a histogram
	Bandwidth float64 `json:"mb_per_s"` // the total of all pairs
}

// Drift measures all pairs for the duration of the options.
func (j *Job) Drift(ctx context.Context) (d *Drift, err error) {
	small, large := j.caseOf(j.options.Sizes.Min), j.caseOf(j.options.Sizes.Max)
	small.Kind, small.Window, large.Kind = RoundTrip, 0, Stream
	trips, err := newTeam(ctx, j.comm, small)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, trips.free()) }()
	stream, err := newTeam(ctx, j.comm, large)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stream.free()) }()

	// A cold start would pass for drift.
	count := j.options.Intervals
	length := j.options.Duration / time.Duration(count)
	j.progress(0, count)
	if _, err := measureInterval(ctx, trips, stream, min(length, 200*time.Millisecond)); err != nil {
		return nil, err
	}
	d, start := &Drift{}, now()
	for i := range count {
		// Rank 0's clock sets each end, so that the pauses between rounds do not add up.
		began := now() - start
		left, err := Share(ctx, j.comm, time.Duration(i+1)*length-began)
		var interval Interval
		if err == nil {
			interval, err = measureInterval(ctx, trips, stream, max(left, length/4))
		}
		if err != nil {
			return nil, fmt.Errorf("after %v: %w", (now() - start).Round(time.Second), err)
		}
		interval.Start = began.Seconds()
		d.Intervals = append(d.Intervals, interval)
		j.progress(i+1, count)
	}
	d.Latency = d.change(func(i Interval) float64 { return i.Tail.Time.Median })
	d.Bandwidth = d.change(func(i Interval) float64 { return i.Bandwidth })
	return d, nil
}

func measureInterval(ctx context.Context, trips, stream team, length time.Duration) (interval Interval, err error) {
	if err := trips.runFor(ctx, length/2, func(int, time.Duration) {}); err != nil {
		return interval, err
	}
	if interval.Tail, err = trips[0].takeTail(ctx); err != nil {
		return interval, err
	}
	interval.Tail.Histogram = nil

	l, batches, spent := stream[0], 0, time.Duration(0)
	if err := stream.runFor(ctx, length/2, func(n int, elapsed time.Duration) { batches, spent = batches+n, spent+elapsed }); err != nil {
		return interval, err
	}
	interval.Bandwidth = float64(batches*l.messagesPerBatch*(l.comm.Size()/2)) * float64(l.Size) / micros(spent)
	return interval, l.check()
}

// Over summarizes a figure of some intervals.
func Over(intervals []Interval, figure func(Interval) float64) Summary {
	values := make([]float64, len(intervals))
	for i, interval := range intervals {
		values[i] = figure(interval)
	}
	return Summarize(values)
}

func (d *Drift) change(figure func(Interval) float64) float64 {
	quarter := ceilDiv(len(d.Intervals), 4)
	first, last := Over(d.Intervals[:quarter], figure), Over(d.Intervals[len(d.Intervals)-quarter:], figure)
	if first.Median == 0 { // Only rank 0 has round trips.
		return 0
	}
	return 100 * (last.Median/first.Median - 1)
}
