package engine_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/rendezvous"
)

// A rank that checks, records or follows a profile takes other paths through every call.
func TestWrongArgumentsUnderEveryObserver(t *testing.T) {
	entry := profile.Entry{Rank: profile.EveryRank, File: "engine/arguments_test.go", Line: 1, Class: profile.Class(long), Sends: true, Protocol: rendezvous.SenderGet}
	file := filepath.Join(t.TempDir(), "profile")
	must(t, os.WriteFile(file, files.FormatProfile(&profile.Profile{Ranks: 2, Entries: []profile.Entry{entry}}), 0o600))
	for name, options := range map[string][]engine.Option{
		"plain":   {engine.WithCheck(false)},
		"check":   {engine.WithCheck(true)},
		"trace":   {engine.WithCheck(false), engine.WithTrace(t.TempDir())},
		"profile": {engine.WithCheck(false), engine.WithProfile(file)},
		"all":     {engine.WithCheck(true), engine.WithTrace(t.TempDir()), engine.WithProfile(file)},
	} {
		t.Run(name, func(t *testing.T) { enginetest.Run(t, 2, makeWrongCalls, options...) })
	}
}

func makeWrongCalls(t *testing.T, c *engine.Comm) {
	ctx, peer := t.Context(), 1-c.Rank()
	ended, cancel := context.WithCancel(ctx)
	cancel()
	for _, size := range []int{1, long} {
		out, in := make([]byte, size), make([]byte, size)
		for _, wrong := range [][2]int{{5, 0}, {-1, 0}, {peer, -1}, {peer, 1 << 31}} {
			rank, tag := wrong[0], wrong[1]
			for i, err := range []error{
				engine.Send(ctx, c, rank, tag, out),
				engine.Ssend(ctx, c, rank, tag, out),
				errOf(engine.Recv(ctx, c, rank, tag, in)),
				errOf(engine.Probe[byte](ctx, c, rank, tag)),
				errOf(engine.Sendrecv(ctx, c, rank, tag, out, peer, 0, in)),
				errOf(engine.Sendrecv(ctx, c, rank, tag, out, engine.AnySource, 0, in)),
				errOf(engine.Sendrecv(ctx, c, peer, 0, out, rank, tag, in)),
				errOf(engine.Sendrecv(ctx, c, engine.NoRank, 0, out, rank, tag, in)),
				engine.WaitAll(ctx, engine.Isend(c, rank, tag, out)),
				engine.WaitAll(ctx, engine.Issend(c, rank, tag, out)),
				engine.WaitAll(ctx, engine.Irecv(c, rank, tag, in)),
			} {
				if !errors.Is(err, engine.ErrInvalid) {
					t.Errorf("call %d with rank %d and tag %d: %v", i, rank, tag, err)
				}
			}
		}
		if _, err := engine.Sendrecv(ended, c, peer, 0, out, peer, 0, in); !errors.Is(err, engine.ErrCanceled) {
			t.Errorf("Sendrecv with a context that has ended: %v", err)
		}
	}
	must(t, c.Barrier(ctx))
	if status, found, err := engine.Iprobe[byte](c, engine.AnySource, engine.AnyTag); found || err != nil {
		t.Errorf("a call that failed has sent %+v (%v)", status, err)
	}
	must(t, c.Barrier(ctx))
}

// Looking at a send would take memory to list it, so bytes stand for work here.
func TestCloseIgnoresTheSendsOfOtherCommunicators(t *testing.T) {
	enginetest.Run(t, 1, func(t *testing.T, world *engine.Comm) {
		const pending = 20_000
		for range pending {
			engine.Issend(world, 0, 0, []byte{1})
		}
		must(t, errOf(engine.Sendrecv[byte](t.Context(), world, 0, 1, nil, 0, 1, nil)))
		c, err := world.Dup(t.Context())
		must(t, err)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must(t, c.Close(t.Context()))
		runtime.ReadMemStats(&after)
		if bytes := after.TotalAlloc - before.TotalAlloc; bytes > pending {
			t.Errorf("Close took %d bytes beside %d sends on the world", bytes, pending)
		}
	}, engine.WithCheck(false))
}
