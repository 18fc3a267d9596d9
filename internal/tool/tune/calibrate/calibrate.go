// Package calibrate measures what it costs to move bytes between two ranks, and which
// protocols the selector chooses at those costs.
//
// It is a part of the command, not API.
package calibrate

import (
	"context"
	"fmt"
	"time"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/tool/force"
	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

// A Transport is the calibration of one.
type Transport struct {
	Name string `json:"name"`
	// Problem says why it could not be measured.
	Problem string        `json:"problem,omitempty"`
	Latency time.Duration `json:"latency_ns,omitempty"`
	Lines   []Line        `json:"lines,omitempty"`
	Choices []Choice      `json:"choices,omitempty"`
}

// A Line is the cost of one way to move bytes, beyond the latency of the records that arrange it.
type Line struct {
	Mover string        `json:"mover"`
	Setup time.Duration `json:"setup_ns"`
	Rate  float64       `json:"bytes_per_ns"`
}

// A point is the time that a message of some size takes.
type point struct {
	size int
	took time.Duration
}

// Measure times each case for that long. Both ranks of c call it, and rank 0 gets the results.
func Measure(ctx context.Context, c *engine.Comm, each time.Duration) (t Transport, err error) {
	if c.Size() != 2 {
		return t, fmt.Errorf("calibrating needs exactly 2 ranks, not %d", c.Size())
	}
	defer force.Protocol(c, rendezvous.Auto)
	var moved map[string]uint64 // in the latest case
	pingPong := func(p rendezvous.Protocol, size int, alloc bool) point {
		var m bench.Measurement
		if err == nil {
			force.Protocol(c, p)
			m, err = bench.Measure(ctx, c, bench.Case{Kind: bench.PingPong, Size: size, Method: bench.Method{
				Iterations: bench.Automatic, Warmup: bench.Automatic, Time: each, Alloc: alloc,
			}})
		}
		moved = m.Path.Moved
		return point{size, time.Duration(bench.Summarize(m.Samples).Median * float64(time.Microsecond))}
	}
	small := pingPong(rendezvous.Auto, 8, false)
	eager := fit("eager", small, pingPong(rendezvous.Auto, selector.SmallLimit, false), small.took)
	if err != nil {
		return t, err
	}
	t = Transport{Name: c.Transport(1 - c.Rank()), Latency: small.took, Lines: []Line{eager}}

	// In sender-get one side moves all the bytes, between two records. The engine says by which mover,
	// and buffers from Alloc may have one of their own.
	for _, alloc := range []bool{false, true} {
		short, long := pingPong(rendezvous.SenderGet, 64<<10, alloc), pingPong(rendezvous.SenderGet, 1<<20, alloc)
		if mover := commonest(moved); mover != t.Lines[len(t.Lines)-1].Mover {
			t.Lines = append(t.Lines, fit(mover, short, long, 2*t.Latency))
		}
	}
	if err != nil {
		return t, err
	}
	force.Protocol(c, rendezvous.Auto)
	t.Choices, err = choices(ctx, c, each)
	return t, err
}

// fit draws a line through two points. If noise has made the longer message no slower, all its time counts as moving.
func fit(mover string, short, long point, records time.Duration) Line {
	if long.took <= short.took {
		short = point{}
	}
	rate := float64(long.size-short.size) / float64(max(long.took-short.took, 1))
	return Line{mover, max(0, short.took-time.Duration(float64(short.size)/rate)-records), rate}
}
