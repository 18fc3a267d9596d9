package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tryst/tryst/bench"
)

// An extra is a target that tryst has to meet by itself, on shared memory.
type extra struct {
	name, what string
	limit      float64
	atLeast    bool // else at most
	measure    func(ctx context.Context, c *comparison, e *extra) error

	values  []float64 // the figure is their median
	details []string
}

func allExtras() []*extra {
	return []*extra{
		{name: "also/auto", what: "cells of scenarios with auto over 10% and 1 µs behind the best", limit: 0, measure: autoDistance},
		{name: "also/settle", what: "messages until auto settles, in the worst cell", limit: 32, measure: autoSettling},
		{name: "also/matching", what: "cost of a match with 100,000 receives pending ÷ with 10", limit: 2, measure: matching},
		{name: "also/goroutines", what: "total message rate of 8 goroutines ÷ that of one", limit: 0.5, atLeast: true, measure: goroutines},
		{name: "also/idle", what: "percent of a CPU that a waiting rank uses", limit: 1, measure: idle},
	}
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
