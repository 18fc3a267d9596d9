package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
)

const (
	// roundsPerJob is how long a job lives. Where its memory happens to lie
	// affects its speed, so one job is not sample enough.
	roundsPerJob = 5
	// maxHangs bounds the time that a contender's timeouts can cost.
	maxHangs = 2
)

// A comparison is one run of the command.
type comparison struct {
	options
	dir        string // for scratch files
	table      []*row
	extras     []*extra
	libraries  []library
	baseline   *baseline              // nil without --baseline
	contenders map[arena][]*contender // tryst is first, and the baseline, if any, second
	grid       *suite.Report          // of scenarios
	gridFailed bool
	serial     map[program]float64 // results
	failures   []string
}

func (c *comparison) choose(wanted *regexp.Regexp) error {
	var names []string
	c.serial = map[program]float64{}
	for _, r := range c.allRows() {
		switch names = append(names, r.name); {
		case r.second != nil && (wanted.MatchString(r.name) || wanted.MatchString(r.second.name)):
			c.table = append(c.table, r, r.second)
		case !r.isSecond && wanted.MatchString(r.name):
			r.Method = c.timed(r.Method)
			c.table = append(c.table, r)
		}
	}
	for _, e := range c.allExtras() {
		if names = append(names, e.name); wanted.MatchString(e.name) {
			c.extras = append(c.extras, e)
		}
	}
	if len(c.table)+len(c.extras) == 0 {
		return fmt.Errorf("--rows %q matches none of:\n  %s", wanted, strings.Join(slices.Compact(names), "\n  "))
	}
	return nil
}

func (c *comparison) timed(m bench.Method) bench.Method {
	m.Iterations, m.Warmup, m.Time = bench.Automatic, bench.Automatic, c.time
	return m
}

// enter builds the twins and the baseline, and lists the contenders.
func (c *comparison) enter(ctx context.Context) (err error) {
	if len(c.mpiccs) == 0 {
		if c.mpiccs, err = installedPeers(); err != nil {
			return err
		}
	}
	if len(c.table) == 0 {
		c.mpiccs = nil // the extras need no peer
	}
	for i, mpicc := range c.mpiccs {
		limited, cancel := context.WithTimeout(ctx, max(c.timeout, time.Minute))
		lib, err := build(limited, mpicc, c.dir)
		cancel()
		if err != nil {
			return err
		}
		if slices.ContainsFunc(c.libraries, func(other library) bool { return other.name == lib.name }) {
			lib.name += fmt.Sprint(i + 1)
		}
		c.libraries = append(c.libraries, lib)
	}
	if c.baselineDir != "" {
		if c.baseline, err = buildBaseline(ctx, c.baselineDir, c.dir, c.starting); err != nil {
			return fmt.Errorf("--baseline: %w", err)
		}
	}
	c.contenders = map[arena][]*contender{}
	for _, a := range c.arenas() {
		c.contenders[a] = []*contender{tryst(a)}
		if c.baseline != nil {
			c.contenders[a] = append(c.contenders[a], c.baseline.contender(a))
		}
		for _, lib := range c.libraries {
			c.contenders[a] = append(c.contenders[a], lib.contenders(a)...)
		}
	}
	return nil
}

// measure fails only if it is interrupted; a contender's failures go into the report.
func (c *comparison) measure(ctx context.Context) error {
	defer c.stopAll()
	bar := progressbar.NewOptions(c.rounds*len(c.table)+len(c.extras),
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionClearOnFinish())
	defer bar.Close()

	for round := range c.rounds {
		for _, r := range c.table {
			if !r.isSecond && round < c.roundsOf(r) {
				c.takeTurns(ctx, r, round)
			}
			_ = bar.Add(1)
		}
		if (round+1)%roundsPerJob == 0 {
			c.stopAll()
		}
	}
	c.stopAll()
	for _, e := range c.extras {
		if err := e.measure(ctx, c, e); err != nil {
			e.values = nil
			c.noteFailure(c.contenders[shm][0], e.name, err)
		}
		_ = bar.Add(1)
	}
	return context.Cause(ctx)
}

// entrants lists the contenders that measure r: all of its arena, but for a baseline that lacks it.
func (c *comparison) entrants(r *row) []*contender {
	return slices.DeleteFunc(slices.Clone(c.contenders[r.arena]), func(who *contender) bool {
		return who.isBaseline && !slices.Contains(c.baseline.rows, r.name)
	})
}

// takeTurns has every contender measure a row once, in an order that rotates.
func (c *comparison) takeTurns(ctx context.Context, r *row, round int) {
	all := c.entrants(r)
	// Starting takes much longer than measuring, and must not come between two turns.
	for _, who := range all {
		c.ensureRunning(ctx, who)
	}
	for i := range all {
		who := all[(i+round)%len(all)]
		if who.retired || len(r.times[who]) < round {
			continue // its failure is on record
		}
		figures, err := c.timeRow(ctx, who, r)
		if err != nil {
			c.noteFailure(who, r.label(), err)
			continue
		}
		r.times[who] = append(r.times[who], figures[0])
		if r.second != nil {
			r.second.times[who] = append(r.second.times[who], figures[1])
		}
	}
}

// timeRow returns the row's figure, and then that of its second.
func (c *comparison) timeRow(ctx context.Context, who *contender, r *row) ([]float64, error) {
	switch {
	case r.arena.starts:
		return c.timeStart(ctx, who)
	case r.program != nil:
		return c.timeProgram(ctx, who, *r.program)
	case r.burst != nil:
		return c.timeBurst(ctx, who, *r.burst)
	}
	q := request{Case: &r.Case}
	if r.kernel != nil {
		q = request{Kernel: r.kernel}
	}
	answers, err := c.ask(ctx, who, q, c.timeout)
	if err != nil {
		return nil, err
	}
	return []float64{c.statistic(answers[r.timedRank].Samples)}, nil
}

// statistic makes one figure of a measurement's samples.
func (o options) statistic(samples []float64) float64 {
	if o.mean {
		return bench.Summarize(samples).Mean
	}
	return median(samples)
}

func (c *comparison) ensureRunning(ctx context.Context, who *contender) {
	if who.job != nil || who.retired || who.arena.starts {
		return
	}
	var err error
	if who.job, err = start(ctx, who, c.dir, c.timeout); err != nil {
		who.retired = true
		c.noteFailure(who, "starting for "+who.arena.name, err)
		return
	}
	var cpus []string
	for _, list := range who.job.cpus() {
		cpus = append(cpus, bench.FormatCPUs(list))
	}
	who.cpus = strings.Join(slices.Compact(cpus), " and ")
}

func (c *comparison) ask(ctx context.Context, who *contender, q request, timeout time.Duration) ([]answer, error) {
	if c.ensureRunning(ctx, who); who.retired {
		return nil, errors.New("not run")
	}
	line, err := q.line(who)
	if err != nil {
		return nil, err
	}
	answers, err := who.job.ask(line, timeout)
	if err == nil {
		return answers, checkPath(who, answers)
	}
	who.job = nil
	if errors.Is(err, errHung) {
		if who.hangs++; who.hangs == maxHangs {
			who.retired = true
			err = fmt.Errorf("%w\ngiven up for %s", err, who.arena.name)
		}
	}
	return nil, err
}

func (c *comparison) noteFailure(who *contender, doing string, err error) {
	c.failures = append(c.failures, fmt.Sprintf("%s, %s: %s", who.name, doing, strings.TrimSpace(err.Error())))
}

func (c *comparison) stopAll() {
	var stopping sync.WaitGroup
	for _, all := range c.contenders {
		for _, who := range all {
			if who.job != nil {
				stopping.Go(who.job.stop)
				who.job = nil
			}
		}
	}
	stopping.Wait()
}
