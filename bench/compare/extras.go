package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/rendezvous"
)

// An extra is a target that tryst has to meet by itself, on shared memory.
type extra struct {
	name, what string
	limit      float64
	atLeast    bool // else at most
	measure    func(ctx context.Context, c *comparison, e *extra) error

	values    []float64 // the figure is their median
	details   []string
	placement string // in brackets, if the values are the worse of two
}

func (o options) allExtras() []*extra {
	all := []*extra{
		{name: "also/auto", what: "cells of scenarios with auto over 10% and 1 µs behind the best", limit: 0, measure: autoDistance},
		{name: "also/settle", what: "messages until auto settles, in the worst cell", limit: 32, measure: autoSettling},
		{name: "also/matching", what: "cost of a match with 100,000 receives pending ÷ with 10", limit: 2, measure: matching},
		{name: "also/goroutines", what: "total message rate of 8 goroutines ÷ that of one", limit: 0.5, atLeast: true, measure: goroutines},
		{name: "also/idle", what: "percent of a CPU that a waiting rank uses", limit: 1, measure: idle},
		{name: "also/select", what: "µs for a round trip through select on Done", limit: 3, measure: eachPlacement(roundTrip, o.sized(kernel{Shape: selected, Figure: whole}, 8))},
		{name: "also/channel", what: "µs for a round trip through a goroutine and a channel", limit: 3, measure: eachPlacement(roundTrip, o.sized(kernel{Shape: fed, Figure: whole}, 8))},
	}
	for _, pattern := range []struct {
		name string
		kernel
	}{
		{"both-ways", kernel{}},
		{"even", kernel{Work: work(400, 400)}},
		{"turns", kernel{Work: work(200, 600), Order: alternating}},
		{"random", kernel{Work: work(200, 600), Order: random}},
		{"one-way-turns", kernel{Shape: oneWay, Work: work(50, 250), Order: alternating}},
		{"one-way-random", kernel{Shape: oneWay, Work: work(50, 250), Order: random}},
	} {
		pattern.Figure = whole
		for _, size := range []int{256 * KiB, 2 * MiB} {
			all = append(all, &extra{
				name: "also/steps-" + pattern.name + "/" + bench.FormatSize(size), what: "a step with auto ÷ with the best forced protocol",
				limit: closeEnough, measure: eachPlacement(autoOverForced, o.sized(pattern.kernel, size)),
			})
		}
	}
	return all
}

// closeEnough is how many times as long as the best forced protocol auto may take.
const closeEnough = 1.1

// A kernelFigure measures a kernel on one job, and returns a value for each round and a detail.
type kernelFigure func(ctx context.Context, c *comparison, who *contender, k kernel) ([]float64, string, error)

// eachPlacement keeps the values of the placement in which they are higher.
func eachPlacement(measure kernelFigure, k *kernel) func(context.Context, *comparison, *extra) error {
	return func(ctx context.Context, c *comparison, e *extra) error {
		for _, a := range c.placements() {
			values, detail, err := measure(ctx, c, c.contenders[a][0], *k)
			if err != nil {
				return fmt.Errorf("%s: %w", a.placement(), err)
			}
			if e.values == nil || median(values) > median(e.values) {
				e.values, e.placement = values, " ("+a.placement()+")"
			}
			e.details = append(e.details, a.placement()+", "+detail)
		}
		return nil
	}
}

// timeSettings has the protocol settings take turns at k, and returns the times of each by round.
func (c *comparison) timeSettings(ctx context.Context, who *contender, k kernel, rounds int, settings ...rendezvous.Protocol) ([][]float64, error) {
	times := make([][]float64, len(settings))
	for round := range rounds {
		for i := range settings {
			next := (i + round) % len(settings)
			k.Protocol = settings[next]
			answers, err := c.ask(ctx, who, request{Kernel: &k}, c.timeout)
			if err != nil {
				return nil, err
			}
			times[next] = append(times[next], c.statistic(answers[0].Samples))
		}
	}
	return times, nil
}

func roundTrip(ctx context.Context, c *comparison, who *contender, k kernel) ([]float64, string, error) {
	times, err := c.timeSettings(ctx, who, k, c.rounds, rendezvous.Auto)
	if err != nil {
		return nil, "", err
	}
	return times[0], bench.FormatFigure(median(times[0])) + " µs", nil
}

// autoOverForced takes half of the rounds, since each has six measurements.
func autoOverForced(ctx context.Context, c *comparison, who *contender, k kernel) (ratios []float64, detail string, err error) {
	settings := rendezvous.Forceable() // auto is first
	times, err := c.timeSettings(ctx, who, k, (c.rounds+1)/2, settings...)
	if err != nil {
		return nil, "", err
	}
	for round, best := range slices.MinFunc(times[1:], func(a, b []float64) int { return cmp.Compare(median(a), median(b)) }) {
		// A short step may be 1 µs behind, which then counts as just close enough.
		ratios = append(ratios, times[0][round]/max(best, (best+1)/closeEnough))
	}
	var figures []string
	for i, p := range settings {
		figures = append(figures, p.String()+" "+bench.FormatFigure(median(times[i])))
	}
	return ratios, "µs: " + strings.Join(figures, ", "), nil
}

func (e *extra) met() bool {
	figure := bench.Summarize(e.values).Median
	if e.atLeast {
		return figure >= e.limit
	}
	return figure <= e.limit
}

// cells runs scenarios the first time that it is called.
func (c *comparison) cells(ctx context.Context) ([]bench.Cell, error) {
	if c.gridFailed {
		return nil, errors.New("scenarios has failed")
	}
	if c.grid == nil {
		answers, err := c.ask(ctx, c.contenders[shm][0], request{Scenarios: true}, c.timeout+time.Minute)
		if c.gridFailed = err != nil; c.gridFailed {
			return nil, err
		}
		c.grid = answers[0].Report
	}
	return c.grid.Cells, nil
}

func autoDistance(ctx context.Context, c *comparison, e *extra) error {
	cells, err := c.cells(ctx)
	if err != nil {
		return err
	}
	e.what += fmt.Sprintf(", of %d", len(cells))
	for _, cell := range cells {
		if !cell.AutoIsClose() {
			e.details = append(e.details, fmt.Sprintf("%s %s: auto (%s) %s µs, %s %s µs, %+.0f%%",
				cell.Pattern, bench.FormatSize(cell.Size), cell.Auto.Protocol(), bench.FormatFigure(cell.Auto.Total.Median),
				cell.Best, bench.FormatFigure(cell.BestTrial().Total.Median), cell.Distance))
		}
	}
	e.values = []float64{float64(len(e.details))}
	return nil
}

func autoSettling(ctx context.Context, c *comparison, e *extra) error {
	cells, err := c.cells(ctx)
	worst := 0
	for _, cell := range cells {
		worst = max(worst, cell.Settle)
		if float64(cell.Settle) > e.limit {
			e.details = append(e.details, fmt.Sprintf("%s %s: %d messages (of %d watched) until %s",
				cell.Pattern, bench.FormatSize(cell.Size), cell.Settle, bench.SettleLimit, cell.Auto.Protocol()))
		}
	}
	e.values = []float64{float64(worst)}
	return err
}

func matching(ctx context.Context, c *comparison, e *extra) error {
	return c.ratio(ctx, e, request{Pending: 100_000}, request{Pending: 10}, "%.3f µs against %.3f µs")
}

func goroutines(ctx context.Context, c *comparison, e *extra) error {
	pingPong := func(goroutines int) request {
		return request{Case: &bench.Case{Kind: bench.PingPong, Size: 8, Method: c.timed(bench.Method{Goroutines: goroutines})}}
	}
	return c.ratio(ctx, e, pingPong(8), pingPong(1), "%.0f messages/s against %.0f")
}

// ratio measures two requests in turns, and divides rank 0's values round by round.
func (c *comparison) ratio(ctx context.Context, e *extra, dividend, divisor request, format string) error {
	var values [2][]float64
	for round := range c.rounds {
		for i, q := range []request{dividend, divisor} {
			answers, err := c.ask(ctx, c.contenders[shm][0], q, c.timeout)
			if err != nil {
				return err
			}
			values[i] = append(values[i], answers[0].Value)
		}
		e.values = append(e.values, values[0][round]/values[1][round])
	}
	e.details = []string{fmt.Sprintf(format, bench.Summarize(values[0]).Median, bench.Summarize(values[1]).Median)}
	return nil
}

func idle(ctx context.Context, c *comparison, e *extra) error {
	const wait = time.Second
	answers, err := c.ask(ctx, c.contenders[shm][0], request{Idle: wait}, c.timeout+wait)
	if err == nil {
		e.values = []float64{answers[1].Value}
	}
	return err
}
