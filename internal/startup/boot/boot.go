// Package boot is how the ranks of a job find each other. Each publishes a
// card, a short text that says how to reach it, and can then read the others'.
// Cards go through a launcher (pmi.go, pmix.go), through rank 0 (root.go), or stay
// in one process (inprocess.go). The environment decides which (way.go, launcher.go).
//
// It is a part of the engine; programs import package engine instead.
package boot

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/tryst/tryst/internal/settings"
)

// maxCard is the longest card, in bytes.
const maxCard = 4096

// A Job is one rank's view of start-up.
type Job interface {
	Rank() int
	Size() int
	// Secret is known to the job's ranks alone. Jobs that meet at a root have the
	// user's secret, so two of them may have the same.
	Secret() []byte
	// OneHost reports whether all ranks are known to be on this host.
	OneHost() bool
	// Exchange publishes this rank's card and waits until every rank has. It is called once.
	Exchange(ctx context.Context, card string) error
	// Card returns a rank's card, after Exchange. It is goroutine-safe, and needs
	// no other rank to be alive.
	Card(ctx context.Context, rank int) (string, error)
	// Close is idempotent. Exchange has returned, or was never called.
	Close() error
}

type jobKey struct{}

// WithJob returns a context for which Join gives job.
func WithJob(ctx context.Context, job Job) context.Context {
	return context.WithValue(ctx, jobKey{}, job)
}

// Join finds the job that this process belongs to: the one in ctx, the one that
// the settings describe, the launcher's, or else a job of one rank.
func Join(ctx context.Context, s settings.Settings) (Job, error) {
	if job, ok := ctx.Value(jobKey{}).(Job); ok {
		return job, nil
	}
	if s.PeerTimeout <= 0 {
		s.PeerTimeout = settings.DefaultPeerTimeout
	}
	env := newEnvironment(os.Environ())
	w, err := chooseWay(env, s)
	if err != nil {
		return nil, err
	}
	if w.method == byPMI || w.method == byPMIx {
		// Most launchers let a job wait for ever for a rank that has exited without joining.
		defer time.AfterFunc(s.PeerTimeout, func() {
			slog.Warn("still waiting for the other ranks", "library", "tryst",
				"remedy", "see that every rank has started, and that none has exited before Init")
		}).Stop()
	}
	switch w.method {
	case byPMI:
		return joinPMI(ctx, env)
	case byPMIx:
		return joinPMIx(ctx, w)
	case atRoot:
		return joinRoot(ctx, w)
	}
	return InProcess(1)[0], nil
}

// member is what every kind of Job knows from the start.
type member struct {
	rank, size int
	secret     []byte
	oneHost    bool
}

func (m *member) Rank() int      { return m.rank }
func (m *member) Size() int      { return m.size }
func (m *member) Secret() []byte { return m.secret }
func (m *member) OneHost() bool  { return m.oneHost }

func checkCard(card string) error {
	if len(card) > maxCard {
		return fmt.Errorf("a card of %d bytes is over the limit of %d", len(card), maxCard)
	}
	return nil
}

func cardAt(cards []string, rank int) (string, error) {
	if rank < 0 || rank >= len(cards) {
		return "", fmt.Errorf("rank %d has published no card", rank)
	}
	return cards[rank], nil
}

func leftEarly(rank int) error {
	return fmt.Errorf("rank %d left before start-up was complete", rank)
}
