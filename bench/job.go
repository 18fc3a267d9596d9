// Package bench has the measurements behind "tryst bench". A Case is one thing to time
// (measure.go, lane.go), and a Job has a method for each series of them, such as Sweep.
//
// Package suite lists the benchmarks and their reports, fabric tests a cluster's links, and view
// prints and plots the results.
//
// It is a part of the command, not API.
package bench

import (
	"context"
	"time"

	"github.com/tryst/tryst/engine"
)

// Automatic is a number of iterations that follows from Method.Time.
const Automatic = -1

const (
	// MaxGoroutines is the most that a Case may have.
	MaxGoroutines = 1024
	// MaxBufferBytes is the most that the buffers of one rank and direction may take.
	MaxBufferBytes = 4 << 30
)

// Options say what a Job measures.
type Options struct {
	Sizes Sizes `json:"sizes"`
	Method

	Pairings  int           `json:"pairings,omitempty"`    // of a bisection
	Seed      uint64        `json:"seed,omitempty"`        // from which they follow
	LoadSize  int           `json:"load_size,omitempty"`   // of the messages that congest
	Duration  time.Duration `json:"duration_ns,omitempty"` // of a run that looks for drift
	Intervals int           `json:"intervals,omitempty"`   // into which that is cut
}

// A Method says how one size is measured.
type Method struct {
	Iterations int           `json:"iterations"` // timed, or Automatic
	Warmup     int           `json:"warmup"`     // iterations before those, or Automatic
	Time       time.Duration `json:"time_ns"`    // of the timed iterations, if Automatic
	Window     int           `json:"window,omitempty"`
	Goroutines int           `json:"goroutines,omitempty"`
	Alloc      bool          `json:"alloc"`    // buffers come from engine.Alloc
	Fresh      bool          `json:"fresh"`    // every message is newly written
	Validate   bool          `json:"validate"` // as Fresh, and every byte is checked
}

// A Progress function hears how many of a run's steps are done.
type Progress func(done, total int)

// A Job is one rank's part in a series of measurements. Every rank calls the same method, and
// the results are complete on rank 0 alone.
type Job struct {
	comm     *engine.Comm
	kind     Kind
	options  Options
	progress Progress
}

// NewJob returns a job whose cases are of one kind.
func NewJob(c *engine.Comm, kind Kind, o Options, progress Progress) *Job {
	return &Job{c, kind, o, progress}
}

func (j *Job) caseOf(size int) Case {
	return Case{Kind: j.kind, Size: size, Method: j.options.Method}
}

// eachSize calls measure for each size, in doubling steps.
func (j *Job) eachSize(ctx context.Context, measure func(Case) error) error {
	sizes := j.options.Sizes.List(2)
	j.progress(0, len(sizes))
	if j.options.Warmup == Automatic {
		// The first size would meet a cold process, and so differ from itself in a longer sweep.
		first := j.caseOf(sizes[0])
		first.Iterations = Automatic
		if _, err := Measure(ctx, j.comm, first); err != nil {
			return err
		}
	}
	for i, size := range sizes {
		if err := measure(j.caseOf(size)); err != nil {
			return err
		}
		j.progress(i+1, len(sizes))
	}
	return nil
}

// measure returns every rank's measurement of k.
func (j *Job) measure(ctx context.Context, k Case) ([]Measurement, error) {
	m, err := Measure(ctx, j.comm, k)
	if err != nil {
		return nil, err
	}
	return Gather(ctx, j.comm, m)
}
