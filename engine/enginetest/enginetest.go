// Package enginetest runs a job inside go test, with its ranks as goroutines that
// talk over the real transports.
package enginetest

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/boot"
)

// Run calls f on every rank of a new job, in subtests named rank0, rank1 and so on, and
// returns when all have ended. They already run side by side: f must not call t.Parallel.
//
// A rank's world is closed when its f returns. If a rank stops early, by t.Fatal or
// t.Skip, all worlds are closed, so that the other ranks' calls fail instead of waiting.
//
// Every rank gets the options, and the settings of the environment. The ranks check each
// other's types and collectives, unless TRYST_CHECK or [engine.WithCheck] says otherwise.
func Run(t *testing.T, ranks int, f func(*testing.T, *engine.Comm), options ...engine.Option) {
	t.Helper()
	if ranks < 1 {
		t.Fatalf("enginetest.Run: a job of %d ranks", ranks)
	}
	if os.Getenv(settings.Check) == "" {
		options = append([]engine.Option{engine.WithCheck(true)}, options...)
	}
	worlds, err := start(ranks, options)
	// Closing gives up on undelivered messages once any rank has stopped early.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	abort := func() {
		stop()
		for _, world := range worlds {
			_ = world.Close(ctx)
		}
	}
	if err != nil {
		abort()
		t.Fatalf("enginetest.Run: %v", err)
	}

	var running sync.WaitGroup
	for rank, world := range worlds {
		running.Go(func() {
			selected := false
			t.Run(fmt.Sprint("rank", rank), func(t *testing.T) {
				selected = true
				runRank(ctx, t, world, f, abort)
			})
			// A -run pattern may name one rank, which cannot do without the others.
			if !selected {
				runRank(ctx, t, world, f, abort)
			}
		})
	}
	running.Wait()
}

func runRank(ctx context.Context, t *testing.T, world *engine.Comm, f func(*testing.T, *engine.Comm), abort func()) {
	returned := false
	defer func() {
		if !returned {
			abort()
		} else if err := world.Close(ctx); err != nil && ctx.Err() == nil {
			t.Errorf("close the world: %v", err)
		}
	}()
	f(t, world)
	returned = true
}

// Kill ends a rank without a word, so that to the others it has crashed. The rank's own
// pending and later calls give [engine.ErrClosed]; its function should return. Any rank's
// goroutine may call it.
func Kill(world *engine.Comm) {
	if world != nil {
		(*core.Comm)(world).Crash()
	}
}

// start returns the worlds of all ranks; after an error, some are nil.
func start(ranks int, options []engine.Option) ([]*engine.Comm, error) {
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	worlds := make([]*engine.Comm, ranks)
	var starting sync.WaitGroup
	for rank, job := range boot.InProcess(ranks) {
		starting.Go(func() {
			var err error
			if worlds[rank], err = engine.Init(boot.WithJob(ctx, job), options...); err != nil {
				fail(fmt.Errorf("rank %d: %w", rank, err))
			}
		})
	}
	starting.Wait()
	return worlds, context.Cause(ctx)
}
