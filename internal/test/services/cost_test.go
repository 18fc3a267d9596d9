package services

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"os"
	"runtime"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

var churn = flag.Int("churn", 1500, "the number of connections that come and go on each transport")

// A footprint is what the process holds.
type footprint struct {
	heap                                                      int
	descriptors, goroutines, sharedMappings, queuePairs, lent int
}

func measure(t *testing.T, c *engine.Comm) footprint {
	t.Helper()
	runtime.GC()
	runtime.GC() // The first only moves what is in a sync.Pool.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	mappings, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	return footprint{
		int(memory.HeapAlloc + memory.StackInuse), len(descriptors), runtime.NumGoroutine(), bytes.Count(mappings, []byte("memfd:")),
		counter(c, "rdma.queue_pairs"), counter(c, "connections.lent_bytes"),
	}
}

// comeAndGo makes connections that end in every way, and leave things behind.
func comeAndGo(ctx context.Context, t *testing.T, l *engine.Listener, connections int) {
	t.Helper()
	for i := range connections {
		c, err := engine.Dial(ctx, l.Addr().String(), options()...)
		must(t, err)
		must(t, echo(ctx, c, []int{8, 8, 20 << 10, 8, 200 << 10}[i%5]))
		switch i % 7 {
		case 0:
			enginetest.Kill(c)
		case 1:
			must(t, engine.Send(ctx, c, 0, 1, make([]byte, 8<<10))) // Neither is ever received.
			engine.Isend(c, 0, 1, make([]byte, 100<<10))
		case 2:
			_, err = engine.Alloc[byte](c, 1<<20)
			must(t, err)
			engine.Irecv(c, 0, 1, make([]byte, 100<<10))
		}
		must(t, c.Close(ctx))
	}
}

func TestConnectionsLeaveNothingBehind(t *testing.T) {
	onEachTransport(t, func(t *testing.T, transport string) {
		ctx := t.Context()
		l := listen(t, transport)
		serveEchoes(t, l)
		stays := dial(ctx, t, l)
		connections := *churn
		if testing.Short() {
			connections /= 10
		}
		settled := func(most footprint) (now footprint) {
			t.Helper()
			eventually(patient(t), t, "the process holds no more than before", func() bool {
				now = measure(t, stays)
				return now.descriptors <= most.descriptors && now.goroutines <= most.goroutines && now.queuePairs <= most.queuePairs && now.lent <= most.lent
			})
			return now
		}
		must(t, echo(ctx, stays, longest))
		idle := measure(t, stays)
		idle.descriptors += 2 // Timers are made when they are first needed.
		comeAndGo(ctx, t, l, min(connections/3, 1000))
		before := settled(idle)
		comeAndGo(ctx, t, l, connections)
		after := settled(idle)
		t.Logf("before: %+v; after %d more: %+v", before, connections, after)
		if after.heap > before.heap+512<<10 || after.sharedMappings > before.sharedMappings+2 { // Each end maps staged memory on first use.
			t.Errorf("the process held %+v, and now holds %+v", before, after)
		}
	})
}

func TestAnIdleConnectionIsSmall(t *testing.T) {
	onEachTransport(t, func(t *testing.T, transport string) {
		const clients = 200
		ctx := patient(t)
		l := listen(t, transport)
		serveEchoes(t, l)
		first := dial(ctx, t, l)
		must(t, echo(ctx, first, longest))
		before := measure(t, first)
		for range clients {
			c := dial(ctx, t, l)
			must(t, errors.Join(echo(ctx, c, longest), echo(ctx, c, 8)))
		}
		after := measure(t, first)
		each := (after.heap - before.heap) / clients
		t.Logf("both ends together take %d bytes", each)
		if each > 2*(40<<10) || after.sharedMappings > before.sharedMappings+2 {
			t.Errorf("both ends take %d bytes; the process held %+v, and now holds %+v", each, before, after)
		}
	})
}
