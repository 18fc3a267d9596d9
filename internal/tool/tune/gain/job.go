package gain

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/tool/launch"
	"github.com/tryst/tryst/internal/tool/tune/files"
)

// A Job is a program that is run again and again. Every run gets the same Input, and only a failing one's
// standard error is shown.
type Job struct {
	launch.Job
	Input io.ReaderAt
	// Patience is how long a trial may take.
	Patience time.Duration
	// Heading is a profile with no entries. A run's own is written to ProfilePath, which every rank can read.
	Heading     profile.Profile
	ProfilePath string
}

// Runner returns the job's Runner, and a function that ends its use.
func (j Job) Runner(ctx context.Context) (run Runner, done func()) {
	// launch.Run passes these on, but a program that takes one for a request to finish would be run again.
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	run = func(v *Variant) (time.Duration, error) {
		job, err := j.vary(v)
		if err != nil {
			return 0, err
		}
		took, err := timeQuietly(ctx, job)
		if err == nil && len(stop) > 0 {
			err = errors.New("interrupted")
		}
		return took, err
	}
	return run, func() {
		signal.Stop(stop)
		_ = os.Remove(j.ProfilePath) // No run may have needed it.
	}
}

func (j Job) vary(v *Variant) (launch.Job, error) {
	job, p := j.Job, j.Heading
	job.Stdin = io.NewSectionReader(j.Input, 0, math.MaxInt64)
	for _, c := range v.Changes {
		job.Bind, job.Env, p.Entries = job.Bind || c.Bind, slices.Concat(job.Env, c.Env), slices.Concat(p.Entries, c.Entries)
	}
	if v.Trial && (job.Timeout == 0 || j.Patience < job.Timeout) {
		job.Timeout = j.Patience
	}
	if len(p.Entries) == 0 {
		return job, nil
	}
	job.Env = append(slices.Clip(job.Env), settings.Profile+"="+j.ProfilePath)
	return job, os.WriteFile(j.ProfilePath, files.FormatProfile(&p), 0o666)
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
