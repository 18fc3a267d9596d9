package launch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/pmi"
	"github.com/tryst/tryst/internal/settings"
)

// childFD is the first descriptor after the standard ones: the keeper's socket to
// Run, and a rank's to the keeper.
const childFD = 3

// A plan is a Job that has been checked, as the keeper gets it.
type plan struct {
	Path         string
	Argv, Env    []string
	First, Ranks int
	AtRoot       bool // the ranks meet at a root, not through PMI
	Bind         bool
	KeepGoing    bool
	Grace        time.Duration
}

func newPlan(job Job, environ []string) (plan, error) {
	p := plan{Argv: job.Argv, Ranks: job.Ranks, Bind: job.Bind, KeepGoing: job.KeepGoing, Grace: job.Grace}
	switch {
	case job.Ranks < 1 || job.Ranks > settings.MaxSize:
		return p, fmt.Errorf("the number of ranks must be from 1 to %d, not %d", settings.MaxSize, job.Ranks)
	case job.Grace < 0:
		return p, fmt.Errorf("the grace period cannot be negative, as %v is", job.Grace)
	case len(job.Argv) == 0:
		return p, errors.New("name a program to run")
	}

	// What made this process a rank of some job must not reach the new one.
	p.Env = without(environ, settings.Rank, settings.Size, settings.Root, pmi.FD, pmi.Rank, pmi.Size)
	for _, entry := range job.Env {
		name, _, _ := strings.Cut(entry, "=")
		p.Env = append(without(p.Env, name), entry)
	}
	s, err := settings.Load(p.Env)
	if err != nil {
		return p, err
	}
	p.AtRoot, p.First = s.Root != "", max(s.Rank, 0)
	switch {
	case !p.AtRoot && (s.Rank >= 0 || s.Size > 0):
		return p, errors.New("--rank and --size are for a job on several hosts, and need --root; -n sets the number of ranks here")
	case !p.AtRoot:
		p.Env = without(p.Env, settings.Secret)
	case s.Size == 0 || s.Secret == "":
		return p, fmt.Errorf("--root needs --size, and either --secret-file or %s", settings.Secret)
	case p.First+p.Ranks > s.Size:
		return p, fmt.Errorf("ranks %d to %d do not fit in a job of --size %d", p.First, p.First+p.Ranks-1, s.Size)
	}
	p.Env = without(p.Env, settings.Rank)
	p.Path, err = findProgram(job.Argv[0])
	return p, err
}

func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		return path, nil
	}
	for errors.Unwrap(err) != nil { // the wrappers only repeat the name
		err = errors.Unwrap(err)
	}
	if _, statErr := os.Stat(name); statErr == nil && !strings.Contains(name, "/") {
		return "", fmt.Errorf("%w %s: %w; for the one in this folder, write ./%s", ErrProgram, name, err, name)
	}
	return "", fmt.Errorf("%w %s: %w", ErrProgram, name, err)
}

// environment returns that of the i-th rank on this host.
func (p plan) environment(i int) []string {
	if p.AtRoot {
		return slices.Concat(p.Env, []string{settings.Rank + "=" + strconv.Itoa(p.First+i)})
	}
	return slices.Concat(p.Env, []string{
		pmi.FD + "=" + strconv.Itoa(childFD), pmi.Rank + "=" + strconv.Itoa(i), pmi.Size + "=" + strconv.Itoa(p.Ranks),
	})
}

func without(environ []string, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(names, name)
	})
}
