package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/examples/stencil/heat"
	"github.com/tryst/tryst/examples/sweep/light"
)

// A program is one of the examples. Args are the stencil's size and steps, or the sweep's
// rows and columns.
type program struct {
	Name string
	Args [2]int
}

// An outcome is one rank's account of a program's run.
type outcome struct {
	InCalls, Run time.Duration
	Result       float64
}

// run includes the Allreduce of the result, so that a rank that has run ahead pays for its wait.
func (p program) run(ctx context.Context, c *engine.Comm) (o outcome, err error) {
	compute, inCalls, err := p.prepare(ctx, c)
	if err != nil {
		return o, err
	}
	runtime.GC() // so that the arrays start no collection while the clock runs
	if err := c.Barrier(ctx); err != nil {
		return o, err
	}
	start := time.Now()
	result, err := compute()
	return outcome{*inCalls, time.Since(start), result}, err
}

func (p program) prepare(ctx context.Context, c *engine.Comm) (compute func() (float64, error), inCalls *time.Duration, err error) {
	if p.Name == "stencil" {
		block, err := heat.New(c, p.Args[0])
		if err != nil {
			return nil, nil, err
		}
		return func() (float64, error) {
			for range p.Args[1] {
				if err := block.Step(ctx); err != nil {
					return 0, err
				}
			}
			return block.MeanSquare(ctx)
		}, &block.InCalls, nil
	}
	strip, err := light.New(c, p.Args[0], p.Args[1])
	if err != nil {
		return nil, nil, err
	}
	return func() (float64, error) {
		if err := errors.Join(strip.Sweep(ctx, light.Westward), strip.Sweep(ctx, light.Eastward)); err != nil {
			return 0, err
		}
		return strip.Absorbed(ctx)
	}, &strip.InCalls, nil
}

// serialResult runs p in this process, as a job of one rank, the first time that it is asked.
func (c *comparison) serialResult(ctx context.Context, p program) (float64, error) {
	if result, known := c.serial[p]; known {
		return result, nil
	}
	alone, err := engine.Init(ctx)
	if err != nil {
		return 0, err
	}
	o, err := p.run(ctx, alone)
	if err = errors.Join(err, alone.Close(ctx)); err != nil {
		return 0, fmt.Errorf("the serial run: %w", err)
	}
	c.serial[p] = o.Result
	return o.Result, nil
}

// timeProgram returns the microseconds in calls, as the mean of the ranks, and those of the whole run.
func (c *comparison) timeProgram(ctx context.Context, who *contender, p program) ([]float64, error) {
	want, err := c.serialResult(ctx, p)
	if err != nil {
		return nil, err
	}
	answers, err := c.ask(ctx, who, request{Program: &p}, c.timeout)
	if err != nil {
		return nil, err
	}
	return programTimes(answers, want)
}

func programTimes(answers []answer, want float64) ([]float64, error) {
	const rounding = 1e-10 // the sums are taken in another order
	var inCalls, run time.Duration
	for rank, a := range answers {
		if right := math.Abs(a.Outcome.Result/want-1) <= rounding; !right {
			return nil, fmt.Errorf("rank %d has the result %v, but the serial one is %v", rank, a.Outcome.Result, want)
		}
		inCalls, run = inCalls+a.Outcome.InCalls, max(run, a.Outcome.Run)
	}
	return []float64{micros(inCalls) / float64(len(answers)), micros(run)}, nil
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
