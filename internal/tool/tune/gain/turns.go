package gain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/tryst/tryst/internal/tool/launch"
)

// A Variant is one way to run a job, and how long its runs took.
type Variant struct {
	Name    string
	Env     []string
	seconds []float64
}

// RunInTurns times each variant once a turn, so that a drift of the machine's speed reaches all
// alike. Every run gets the same input, and only a failing one's standard error is shown.
func RunInTurns(ctx context.Context, job launch.Job, input io.ReaderAt, variants []*Variant, turns int) error {
	// launch.Run passes these on, but a program that takes one for a request to finish would be run again.
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	defer signal.Stop(stop)

	for turn := range turns {
		for _, i := range turnOrder(turn, len(variants)) {
			v, run := variants[i], job
			run.Env, run.Stdin = slices.Concat(job.Env, v.Env), io.NewSectionReader(input, 0, math.MaxInt64)
			took, err := timeQuietly(ctx, run)
			if err == nil && len(stop) > 0 {
				err = errors.New("interrupted")
			}
			if err != nil {
				return fmt.Errorf("run %d of %d (%s): %w", turn+1, turns, v.Name, err)
			}
			v.seconds = append(v.seconds, took.Seconds())
		}
	}
	return nil
}

// turnOrder is a row of a Williams square, in which each variant comes equally often in each
// place and after each other one.
func turnOrder(turn, variants int) []int {
	order := make([]int, variants)
	for place := range order {
		step := (place + 1) / 2
		if place%2 == 0 {
			step = variants - step
		}
		order[place] = (turn + step) % variants
	}
	if variants%2 == 1 && turn%2 == 1 {
		slices.Reverse(order)
	}
	return order
}

func timeQuietly(ctx context.Context, job launch.Job) (time.Duration, error) {
	kept, err := ScratchFile()
	if err != nil {
		return 0, err
	}
	defer kept.Close()
	stderr := job.Stderr
	job.Stdout, job.Stderr = nil, kept
	start := time.Now()
	if err := launch.Run(ctx, job); err != nil {
		_, _ = io.Copy(stderr, io.NewSectionReader(kept, 0, math.MaxInt64)) // the job's error matters more
		return 0, err
	}
	return time.Since(start), nil
}

// ScratchFile has no name, so it goes however the command ends.
func ScratchFile() (*os.File, error) {
	file, err := os.CreateTemp("", "tryst-tune")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
