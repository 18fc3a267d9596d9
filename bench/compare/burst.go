package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
)

// A burst shows whether small messages leave when they are sent. In each step rank 0 makes
// some blocking sends and then computes, and rank 1 receives them and then computes. A barrier
// ends the step, so a late message lengthens it. twin/burst.c repeats this; change them together.
type burst struct {
	Messages, Size int
	Compute        time.Duration
	Warmup, Steps  int // the untimed steps come first
}

// run returns the times on CLOCK_MONOTONIC, which the ranks share, at which rank 0 began each
// burst or rank 1 had received all of it, and the length of the timed steps together.
func (b burst) run(ctx context.Context, c *engine.Comm) (answer, error) {
	clock, err := newClock()
	if err != nil {
		return answer{}, err
	}
	stamps := make([]time.Duration, b.Warmup+b.Steps)
	sent := make([]byte, len(stamps)*b.Messages*b.Size)
	for i := range sent {
		sent[i] = byte(1 + i%251) // a prime, so that neighbouring messages differ
	}
	data := bytes.Clone(sent)
	if c.Rank() == 1 {
		clear(data)
	}
	if err := c.Barrier(ctx); err != nil {
		return answer{}, err
	}
	var start time.Duration
	for step, messages := range slices.Collect(slices.Chunk(data, b.Messages*b.Size)) {
		if step == b.Warmup {
			start = clock.now()
		}
		stamp, err := b.step(ctx, c, clock, messages)
		if err != nil {
			return answer{}, err
		}
		stamps[step] = stamp
	}
	a := answer{Stamps: stamps[b.Warmup:], Outcome: outcome{Run: clock.now() - start}}
	if !bytes.Equal(data, sent) {
		return a, errors.New("a message arrived with wrong bytes")
	}
	return a, nil
}

func (b burst) step(ctx context.Context, c *engine.Comm, clock clock, messages []byte) (stamp time.Duration, err error) {
	stamp = clock.now()
	for message := range slices.Chunk(messages, b.Size) {
		if c.Rank() == 0 {
			err = engine.Send(ctx, c, 1, 0, message)
		} else {
			_, err = engine.Recv(ctx, c, 0, 0, message)
		}
		if err != nil {
			return 0, err
		}
	}
	if c.Rank() == 1 {
		stamp = clock.now()
	}
	for start := time.Now(); time.Since(start) < b.Compute; {
		continue // Computing makes no call that would let the engine run.
	}
	return stamp, c.Barrier(ctx)
}

// A clock reads CLOCK_MONOTONIC through package time, which does so without a system call but
// hides the origin. A system call in a step would wake Go's monitor thread, as computing does not.
type clock struct {
	base   time.Time
	offset time.Duration // CLOCK_MONOTONIC at base
}

// newClock takes the tightest of several readings, since any one of them may be interrupted.
func newClock() (c clock, err error) {
	tightest := time.Hour
	for range 16 {
		var now unix.Timespec
		before := time.Now()
		if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
			return c, err
		}
		if took := time.Since(before); took < tightest {
			tightest, c = took, clock{before.Add(took / 2), time.Duration(now.Nano())}
		}
	}
	return c, nil
}

func (c clock) now() time.Duration { return c.offset + time.Since(c.base) }

// timeBurst returns the microseconds from the start of a burst to its last arrival, and those
// of the whole run.
func (c *comparison) timeBurst(ctx context.Context, who *contender, b burst) ([]float64, error) {
	answers, err := c.ask(ctx, who, request{Burst: &b}, c.timeout)
	if err != nil {
		return nil, err
	}
	return c.burstTimes(b, answers[0], answers[1])
}

func (c *comparison) burstTimes(b burst, sender, receiver answer) ([]float64, error) {
	if len(sender.Stamps) != b.Steps || len(receiver.Stamps) != b.Steps {
		return nil, fmt.Errorf("the ranks timed %d and %d steps, not %d", len(sender.Stamps), len(receiver.Stamps), b.Steps)
	}
	delays := make([]float64, b.Steps)
	for step := range delays {
		delays[step] = micros(receiver.Stamps[step] - sender.Stamps[step])
	}
	if slices.Min(delays) <= 0 {
		return nil, errors.New("a burst arrived before it began: the ranks do not share a clock")
	}
	return []float64{c.statistic(delays), micros(max(sender.Outcome.Run, receiver.Outcome.Run))}, nil
}
