package rdmacases

import (
	"context"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tryst/tryst/engine"
)

// repeat calls f over and over, until the test ends.
func repeat(t *testing.T, f func()) {
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			f()
		}
	})
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
}

func TestChildrenStartDuringTransfersAndInheritNothing(t *testing.T) {
	needVerbs(t)
	descriptors := func() string {
		output, err := exec.Command("ls", "/proc/self/fd").Output()
		if err != nil {
			t.Error(err)
		}
		return strings.Join(strings.Fields(string(output)), " ")
	}
	var children atomic.Uint64
	before := descriptors()
	repeat(t, func() {
		if got := descriptors(); got != before {
			t.Errorf("a child has the descriptors %s, and one before the job had %s", got, before)
		}
		children.Add(1)
	})
	inGoroutines(t, "auto", func(r rank) {
		buf := words(256 << 10)
		r.transfer(buf, 0)
		for round, first := 1, r.total(children.Load()); r.total(children.Load()) < first+2*5; round++ {
			r.transfer(buf, round)
		}
		r.wantNoRelay()
	})
}

func TestCollectorAndPointerChecksDisturbNothing(t *testing.T) {
	const size = 32 << 10
	needVerbs(t)
	build, _ := debug.ReadBuildInfo()
	if !slices.ContainsFunc(build.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "GOEXPERIMENT" && strings.Contains(s.Value, "cgocheck2")
	}) {
		t.Fatal("build these tests with GOEXPERIMENT=cgocheck2")
	}
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			inGoroutines(t, protocol, func(r rank) {
				if r.world.Rank() == 0 {
					repeat(r.T, runtime.GC)
				}
				var local [size / 8]uint64
				for seed, buf := range [][]uint64{local[:], local[1:2], local[:0], local[len(local):], nil} {
					r.transfer(buf, seed)
				}

				// Nothing but the engine refers to these buffers. If it let go, decoys would take their place.
				peer := 1 - r.world.Rank()
				engine.Isend(r.world, peer, 1, fill(words(size), 1))
				engine.Irecv(r.world, peer, 2, words(size))
				engine.Isend(r.world, peer, 3, words(size)) // this one and the next are left to Close
				engine.Irecv(r.world, peer, 4, words(size))
				runtime.GC()
				runtime.GC()
				var decoys [16][]uint64
				for i := range decoys {
					decoys[i] = fill(words(size), 2)
				}
				r.barrier()
				_, err := engine.Sendrecv(r.ctx, r.world, peer, 2, fill(words(size), 3), peer, 1, local[:])
				must(r.T, err)
				r.check(local[:], 1)
				r.wantNoRelay()
				for _, decoy := range decoys {
					r.check(decoy, 2)
				}
			})
		})
	}
}
