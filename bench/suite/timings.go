package suite

import (
	"fmt"

	"github.com/tryst/tryst/bench"
)

// A Timing is one time of a report, under a name that is the same in every run of the benchmark.
type Timing struct {
	Keys string // such as "/time=send", or empty
	Size int
	bench.Summary
	Bandwidth float64 // in MB/s, or 0
	// Volume is the bytes that move in this time, if the table shows it as a bandwidth. Otherwise it is 0.
	Volume float64

	// aside says that a baseline is not held against it, since it is not what programs get or is mostly chance.
	aside bool
}

// Name is Keys and the size, as Go's benchmark format has them.
func (t Timing) Name() string { return fmt.Sprintf("%s/size=%d", t.Keys, t.Size) }

// Timings lists the report's times.
func (r *Report) Timings() (all []Timing) {
	add := func(keys string, size int, s bench.Summary) *Timing {
		all = append(all, Timing{Keys: keys, Size: size, Summary: s})
		return &all[len(all)-1]
	}
	stream := func(keys string, size int, s bench.Summary) *Timing {
		t := add(keys, size, s)
		t.Volume = float64(size)
		return t
	}
	for _, row := range r.Rows {
		t := add("", row.Size, row.Time)
		t.Bandwidth = row.Bandwidth
		if r.Options.Window > 0 {
			t.Volume = row.Bandwidth * row.Time.Mean // which counts all pairs
		}
	}
	for _, row := range r.Loads {
		stream("", row.Size, row.Time).Bandwidth = row.Bandwidth
	}
	for _, row := range r.Collectives {
		if add("", row.Size, row.Time); row.Overlap != nil {
			add("/time=exposed", row.Size, row.Overlap.Exposed)
		}
	}
	for _, row := range r.Overlaps {
		add("/time=transfer", row.Size, row.Transfer)
		add("/time=send", row.Size, row.Send.Exposed)
		add("/time=recv", row.Size, row.Recv.Exposed)
	}
	for _, cell := range r.Cells {
		for _, trial := range cell.Trials() {
			add("/pattern="+cell.Pattern+"/setting="+trial.Setting, cell.Size, trial.Total).aside = trial.Setting != cell.Auto.Setting
		}
	}
	if p := r.Planned; p != nil {
		for _, c := range p.Contests {
			add("/kind=ping-pong/way=ordinary", c.Size, c.PingPong.Ordinary)
			add("/kind=ping-pong/way=planned", c.Size, c.PingPong.Planned)
			stream("/kind=stream/way=ordinary", c.Size, c.Stream.Ordinary)
			stream("/kind=stream/way=planned", c.Size, c.Stream.Planned)
		}
		add("/kind=urgent/priority=equal", p.Urgency.BulkSize, p.Urgency.Equal.Time).aside = true
		add("/kind=urgent/priority=higher", p.Urgency.BulkSize, p.Urgency.Higher.Time)
	}
	for _, tail := range r.Tails {
		add("", tail.Size, tail.Time)
		// A tail varies more between runs than a median does, so it gets the widest allowance.
		add("/percentile=99", tail.Size, bench.Summary{Samples: tail.Time.Samples, Median: tail.Time.P99, P99: tail.Time.P99, Spread: maxNoise})
	}
	for _, row := range r.Congestion {
		add("/load=off", row.Quiet.Size, row.Quiet.Time)
		add("/load=on", row.Loaded.Size, row.Loaded.Time)
	}
	for _, scale := range r.Scales {
		if scale.Latency.Samples > 0 {
			add(fmt.Sprintf("/job=%d", scale.Ranks), r.Options.Sizes.Min, scale.Latency)
		}
	}
	sizes := r.Options.Sizes
	if f := r.Fabric; f != nil && f.TypicalBandwidth > 0 {
		add("/kind=ping-pong", sizes.Min, bench.Summary{Median: f.TypicalLatency})
		stream("/kind=stream", sizes.Max, bench.Summary{Median: float64(sizes.Max) / f.TypicalBandwidth})
	}
	if d := r.Drift; d != nil {
		add("/kind=round-trip", sizes.Min, bench.Over(d.Intervals, func(i bench.Interval) float64 { return i.Tail.Time.Median }))
		stream("/kind=stream", sizes.Max, bench.Over(d.Intervals, func(i bench.Interval) float64 { return float64(sizes.Max) / i.Bandwidth }))
	}
	return all
}
