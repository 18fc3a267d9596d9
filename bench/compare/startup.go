package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tryst/tryst/engine"
)

const (
	// justStart, in place of a socket, has the ranks start, pass a barrier and end.
	justStart = "start"
	// passed is what rank 0 then prints.
	passed = "%d ranks passed the barrier\n"

	// roundsPerStart is how many rounds pay for one start, which can take a peer a minute.
	roundsPerStart = 10
	// ranksPerTimeout is how many ranks add another --timeout to a job's allowance.
	ranksPerTimeout = 32
)

func passBarrier(ctx context.Context, world *engine.Comm) error {
	err := world.Barrier(ctx)
	if err == nil && world.Rank() == 0 {
		fmt.Printf(passed, world.Size())
	}
	return err
}

// timeStart returns the microseconds from starting a contender's launcher until it has ended.
func (c *comparison) timeStart(ctx context.Context, who *contender) ([]float64, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout*time.Duration(1+who.arena.ranks/ranksPerTimeout), errHung)
	defer cancel()
	var output strings.Builder
	start := time.Now()
	err := who.run(ctx, justStart, &output)
	took := time.Since(start)
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case err == nil && !strings.Contains(output.String(), fmt.Sprintf(passed, who.arena.ranks)):
		err = errors.New("no job of that size passed the barrier: do mpicc and mpiexec belong together?")
	}
	if err != nil {
		return nil, withOutput(err, output.String())
	}
	return []float64{micros(took)}, nil
}
