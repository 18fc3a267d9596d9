package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/tool/force"
	"github.com/tryst/tryst/internal/tool/launch"
	"github.com/tryst/tryst/rendezvous"
)

const (
	rankArgument    = "tryst-doctor-rank"
	longMessage     = 256 << 10
	loopbackTimeout = time.Minute
)

// This is in init so that whatever can call Examine, test binaries too, can be its ranks.
func init() {
	if len(os.Args) == 2 && os.Args[1] == rankArgument {
		if err := beRank(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(1)
		}
		syscall.Exit(0) // unlike os.Exit, does not linger under the race detector
	}
}

// A loopback is the engine's own account of a job of two processes.
type loopback struct {
	Transport, Device string
	// Read and Written are the bytes of long messages, by mover, that rank 0 fetched
	// and that it delivered.
	Read, Written map[string]uint64

	err error
}

// all reports whether long messages went by a mover both ways, and by no other.
func (l loopback) all(mover string) bool {
	return len(l.Read) == 1 && l.Read[mover] > 0 && len(l.Written) == 1 && l.Written[mover] > 0
}

func tryLoopback(ctx context.Context, transport string, env []string) (l loopback) {
	self, err := os.Executable()
	if err != nil {
		return loopback{err: err}
	}
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == settings.Rank || name == settings.Size || name == settings.Root // those of another job
	})
	ctx, cancel := context.WithTimeoutCause(ctx, loopbackTimeout, fmt.Errorf("no end in %v", loopbackTimeout))
	defer cancel()
	var stdout, stderr bytes.Buffer
	err = launch.Run(ctx, launch.Job{
		Ranks: 2, Argv: []string{self, rankArgument}, Env: append(env, settings.Transport+"="+transport), Stdout: &stdout, Stderr: &stderr,
	})
	switch lines := slices.Compact(strings.Split(strings.TrimSpace(stderr.String()), "\n")); {
	case err == nil:
		err = json.Unmarshal(stdout.Bytes(), &l)
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case stderr.Len() > 0:
		const mostLines = 6
		err = errors.New(strings.Join(lines[:min(len(lines), mostLines)], "\n"))
	}
	l.err = err
	return l
}

func beRank(ctx context.Context) (err error) {
	world, err := engine.Init(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, world.Close(ctx)) }()

	exchange := func(size int, protocol rendezvous.Protocol) (map[string]uint64, error) {
		force.Protocol(world, protocol)
		m, err := bench.Measure(ctx, world, bench.Case{Kind: bench.PingPong, Size: size, Method: bench.Method{Iterations: 1, Validate: true}})
		return m.Path.Moved, err
	}
	var l loopback
	if _, err = exchange(8, rendezvous.Auto); err != nil {
		return err
	}
	if l.Read, err = exchange(longMessage, rendezvous.SenderGet); err != nil {
		return err
	}
	if l.Written, err = exchange(longMessage, rendezvous.SenderPut); err != nil || world.Rank() != 0 {
		return err
	}
	l.Transport = world.Transport(1)
	l.Device = world.Stats().Devices[l.Transport]
	return json.NewEncoder(os.Stdout).Encode(l)
}
