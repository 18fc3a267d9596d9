package conformance

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestAllocAndFree(t *testing.T) { check(t, allocCases) }

var allocCases = []testCase{
	{name: "memory is zeroed and distinct, also when reused", ranks: 1, traits: smallOnly, run: allocIsZeroed},
	{name: "peers reach new memory after a Free", run: allocAgain},
}

func allocIsZeroed(t *rank, c *engine.Comm) {
	sizes := []int{0, 1, 100, 4096, 4097, large, big}
	for range 2 {
		buffers := generate(len(sizes), func(i int) []byte {
			buf := t.alloc(c, sizes[i])
			equal(t, "length", len(buf), sizes[i])
			equal(t, "zero bytes", bytes.Count(buf, []byte{0}), sizes[i])
			return message{size: sizes[i]}.fill(buf)
		})
		for i, buf := range buffers {
			t.ok(message{size: sizes[i]}.begins(buf))
			t.ok(engine.Free(c, buf))
			blank(buf) // A late write must not show in later memory.
		}
	}
	numbers, err := engine.Alloc[complex128](c, 5)
	t.ok(err)
	equal(t, "length", len(numbers), 5)
	t.ok(errOf(engine.View[complex128](engine.Bytes(numbers)))) // checks the alignment
	t.ok(engine.Free(c, numbers))
}

// allocAgain catches a peer's stale mapping, or a stale registration, of reused addresses.
func allocAgain(t *rank, c *engine.Comm) {
	for round := range scaled(12) {
		size := large + round%3*100_000 + round
		memory := t.alloc(c, size+2*guardSize)
		t.transfer(c, round%2, memory, size)
		t.ok(engine.Free(c, memory))
	}
}

type particle struct {
	Position [3]float64
	ID       int32
	Alive    bool
}

func TestBytesAndViewShareMemory(t *testing.T) {
	particles := []particle{{[3]float64{1, 2, 3}, 4, true}, {ID: 5}}
	raw := engine.Bytes(particles)
	if len(raw) != 2*32 {
		t.Fatalf("Bytes gave %d bytes, want 64", len(raw))
	}
	view, err := engine.View[particle](raw)
	if err != nil || !slices.Equal(view, particles) || &view[0] != &particles[0] {
		t.Fatalf("View gave %v, %v; want %v, in the same memory", view, err, particles)
	}
	if view, err := engine.View[particle](engine.Bytes[particle](nil)); len(view) != 0 || err != nil {
		t.Errorf("View of no bytes gave %v, %v", view, err)
	}
}

func TestViewChecksSizeAndAlignment(t *testing.T) {
	raw := engine.Bytes(make([]particle, 3))
	for name, b := range map[string][]byte{"short": raw[:31], "long": raw[:33], "misaligned": raw[4:36]} {
		if _, err := engine.View[particle](b); err == nil {
			t.Errorf("View accepts %s bytes", name)
		}
	}
	if _, err := engine.View[struct{}](raw); err == nil {
		t.Error("View makes empty structs of bytes")
	}
}

func TestBytesAndViewRefusePointers(t *testing.T) {
	refusesPointers[*int](t)
	refusesPointers[string](t)
	refusesPointers[[]byte](t)
	refusesPointers[error](t)
	refusesPointers[func()](t)
	refusesPointers[map[int]int](t)
	refusesPointers[chan int](t)
	refusesPointers[struct {
		ID     int
		Nested [2]struct{ Name string }
	}](t)
}

func refusesPointers[S any](t *testing.T) {
	t.Helper()
	values := make([]S, 1)
	// 240 bytes are a whole number of each type, and aligned.
	if _, err := engine.View[S](engine.Bytes(make([]uint64, 30))); err == nil {
		t.Errorf("View makes a %T", values)
	}
	defer func() {
		if recover() == nil {
			t.Errorf("Bytes takes a %T", values)
		}
	}()
	engine.Bytes(values)
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	if raceEnabled {
		t.Skip("the race detector allocates")
	}
	check(t, steadyCases())
}

func steadyCases() (cases []testCase) {
	if raceEnabled {
		return nil
	}
	for _, kind := range []struct {
		name   string
		size   int
		traits trait
	}{{"small", small, smallOnly}, {"large", large, oneHost}} {
		cases = append(cases,
			testCase{name: kind.name + ", blocking", traits: kind.traits | unchecked, run: steadily(kind.size, blockingRound)},
			testCase{name: kind.name + ", with requests", traits: kind.traits | unchecked, run: steadily(kind.size, requestRound)})
	}
	return append(cases, testCase{name: "short collectives", traits: smallOnly | unchecked, run: steadily(small, collectiveRound)})
}

type roundFunc func(ctx context.Context, c *engine.Comm, out, in []byte) error

func blockingRound(ctx context.Context, c *engine.Comm, out, in []byte) error {
	if c.Rank() == 1 {
		if _, err := engine.Recv(ctx, c, 0, 0, in); err != nil {
			return err
		}
		return engine.Send(ctx, c, 0, 0, out)
	}
	if err := engine.Send(ctx, c, 1, 0, out); err != nil {
		return err
	}
	return errOf(engine.Recv(ctx, c, 1, 0, in))
}

func requestRound(ctx context.Context, c *engine.Comm, out, in []byte) error {
	peer := 1 - c.Rank()
	return engine.WaitAll(ctx, engine.Irecv(c, peer, 0, in), engine.Isend(c, peer, 0, out))
}

func collectiveRound(ctx context.Context, c *engine.Comm, out, in []byte) error {
	_, err := engine.Alltoall(ctx, c, [][]byte{out[:1], out[:2]}, in, nil)
	return cmp.Or(err, c.Barrier(ctx), engine.Bcast(ctx, c, 0, out), engine.Allreduce(ctx, c, out, engine.Sum), engine.Scan(ctx, c, out, engine.Sum),
		engine.AlltoallInto(ctx, c, [][]byte{out[:1], out[1:2]}, [][]byte{in[:1], in[1:2]}))
}

// steadily counts the process's allocations over batches of rounds. The first
// batch warms up, and the runtime allocates now and then, so the best one counts.
func steadily(size int, round roundFunc) func(*rank, *engine.Comm) {
	return func(t *rank, c *engine.Comm) {
		const batches = 5
		rounds := max(scaled(40), 20)
		out, in := make([]byte, size), make([]byte, size)
		stockWaitRecords()
		least := uint64(math.MaxUint64)
		var before, after runtime.MemStats
		for range batches {
			runtime.ReadMemStats(&before)
			for range rounds {
				t.ok(round(t.ctx, c, out, in))
			}
			runtime.ReadMemStats(&after)
			least = min(least, after.Mallocs-before.Mallocs)
		}
		if least > uint64(rounds/10) {
			t.Errorf("%d round trips made %d allocations, at best", rounds, least)
		}
	}
}

// stockWaitRecords has many goroutines block at once. The runtime allocates a
// record for each wait until its caches hold a few hundred, which would count here.
func stockWaitRecords() {
	const goroutines = 1000
	runtime.GC() // A later collection would empty the caches.
	var arrived, done sync.WaitGroup
	arrived.Add(goroutines)
	for range goroutines {
		done.Go(func() {
			arrived.Done()
			arrived.Wait()
		})
	}
	done.Wait()
}
