package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/trace"
)

const (
	// A trace is written once a second, or less often if that would take over a hundredth of the time.
	writeEvery, writeAtLeastEvery = time.Second, 10 * time.Second
	// alignPatience is how long Init waits for the job's clock.
	alignPatience = 2 * time.Second
)

// prepareTuning reads the profile and makes the trace's folder, if the settings name them.
func prepareTuning(s settings.Settings) (*profile.Profile, error) {
	if s.Trace != "" {
		if err := makeWritable(s.Trace); err != nil {
			return nil, fmt.Errorf("%s: cannot write traces to %s: %w", settings.Trace, s.Trace, err)
		}
	}
	if s.Profile == "" {
		return new(profile.Profile), nil
	}
	p, err := readProfile(s.Profile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settings.Profile, err)
	}
	return p, nil
}

func readProfile(name string) (*profile.Profile, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, profile.MaxBytes+1))
	if err != nil {
		return nil, err
	}
	return profile.Parse(name, text)
}

func makeWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, ".probe")
	if err != nil {
		return err
	}
	return errors.Join(f.Close(), os.Remove(f.Name()))
}

// noticeForeign warns of a profile that was made under other conditions.
func noticeForeign(log *slog.Logger, p *profile.Profile, ranks int) {
	var others []string
	if p.Build != "" && p.Build != trace.Build() {
		others = append(others, "build")
	}
	if p.Machine != "" && p.Machine != trace.Machine() {
		others = append(others, "machine")
	}
	if p.Ranks != 0 && p.Ranks != ranks {
		others = append(others, "number of ranks")
	}
	if others != nil {
		log.Warn("the profile is from another kind of run; it applies where its lines still match, and tryst tune makes a new one", "differs", others)
	}
}

// record keeps the rank's trace in dir up to date. Stop writes it for the last time.
func record(ctx context.Context, e *core.Job, job boot.Job, dir string) (stop func(), err error) {
	card, err := job.Card(ctx, 0) // which is random in part
	if err != nil {
		return nil, err
	}
	aligning, cancel := context.WithTimeout(ctx, alignPatience)
	defer cancel()
	e.AlignClock(aligning)

	host, _ := os.Hostname() // which is only shown
	heading := trace.Rank{
		Job: trace.Digest(card), Host: host, PID: os.Getpid(), Build: trace.Build(), Machine: trace.Machine(), Clock: trace.Clock(),
	}
	heading.CPUs, heading.FirstCPU = trace.CPUs()
	write := func() error {
		t := heading
		e.Trace(&t)
		return trace.Write(dir, &t)
	}
	if err := write(); err != nil {
		return nil, fmt.Errorf("%s: %w", settings.Trace, err)
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		rewrite(write, stopping, e.Host().Logger())
	}()
	return func() {
		close(stopping)
		<-stopped
	}, nil
}

// rewrite calls write now and then, and once more after stop. A full disk must not fail the program.
func rewrite(write func() error, stop <-chan struct{}, log *slog.Logger) {
	var err error
	for pause, last := writeEvery, false; !last; {
		select {
		case <-time.After(pause):
		case <-stop:
			last = true
		}
		start, failed := time.Now(), err != nil
		if err = write(); err != nil && !failed {
			log.Warn("cannot write the trace", "cause", err)
		}
		pause = min(max(100*time.Since(start), writeEvery), writeAtLeastEvery)
	}
}
