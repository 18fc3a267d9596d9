package rdma

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/sys/arena"
)

const (
	block       = 64 << 10
	ampleBudget = 2 << 30
)

func (r *registry) exposures() (count int) {
	for _, g := range r.byKey {
		count += g.exposures
	}
	return count
}

// A testRegistry runs behind the checks of strictDevice.
type testRegistry struct {
	registry
	t           *testing.T
	strict      *strictDevice
	collections chan struct{}
}

func newTestRegistry(t *testing.T) *testRegistry {
	needDevice(t)
	device, _, err := findPort("")
	must(t, err)
	r := &testRegistry{t: t, strict: newStrictDevice(t, device), collections: make(chan struct{}, 1)}
	r.registry = newRegistry(r.strict, Config{})
	r.budget = ampleBudget
	r.onCollection = func() {
		select {
		case r.collections <- struct{}{}:
		default:
		}
	}
	memory, err := arena.New()
	must(t, err)
	r.watch(memory)
	t.Cleanup(func() {
		must(t, r.close())
		must(t, r.strict.Close())
		must(t, memory.Close())
	})
	return r
}

func (r *testRegistry) mustExpose(buf []byte) uint32 {
	r.t.Helper()
	key, ok := r.expose(buf, true)
	if !ok {
		r.t.Fatalf("%d bytes cannot be exposed", len(buf))
	}
	return key
}

// costs exposes and revokes buf, and checks how many registrations that takes.
func (r *testRegistry) costs(want uint64, what string, buf []byte) {
	r.t.Helper()
	before := r.registrations
	r.unexpose(r.mustExpose(buf))
	if got := r.registrations - before; got != want {
		r.t.Errorf("%s took %d registrations, want %d", what, got, want)
	}
	if open := r.strict.remoteBytes(); r.exposures() == 0 && open != r.cachedBytes {
		r.t.Errorf("after %s, peers can reach %d bytes, and the cache has %d", what, open, r.cachedBytes)
	}
}

func mapAnonymous(t *testing.T, size int) []byte {
	mapped, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	must(t, err)
	t.Cleanup(func() { must(t, unix.Munmap(mapped)) })
	return mapped
}

func TestOnlyHeapAndArenaAreCached(t *testing.T) {
	r := newTestRegistry(t)
	allocated, err := r.arena.Alloc(block)
	must(t, err)
	for what, buf := range map[string][]byte{"heap": make([]byte, block), "Alloc": allocated} {
		r.costs(1, "new "+what, buf)
		runtime.GC()
		r.costs(0, "the same "+what, buf)
		r.costs(0, "a part of the "+what, buf[1:block/2])
	}
	mapped := mapAnonymous(t, block)
	r.costs(1, "a mapping", mapped)
	r.costs(1, "the same mapping", mapped)
}

func TestAKeyEndsWithItsObject(t *testing.T) {
	r := newTestRegistry(t)
	kept := make([]byte, block)
	r.costs(1, "a slice that lives on", kept)
	r.costs(1, "a slice that does not", make([]byte, block))
	eventually(t, "the collector's word", func() bool {
		runtime.GC()
		return len(r.collections) > 0
	})
	r.dropCollected()
	if open := r.strict.remoteBytes(); open != block {
		t.Errorf("peers can reach %d bytes, want those of one slice", open)
	}
	r.costs(0, "the slice that lives", kept)
}

func TestAWholeReplacesItsParts(t *testing.T) {
	r := newTestRegistry(t)
	buf := make([]byte, 2*block)
	r.costs(1, "the front", buf[:block])
	r.costs(1, "the back", buf[block:])
	r.costs(1, "the whole", buf)
	if r.costs(0, "the back again", buf[block:]); r.cachedBytes != len(buf) {
		t.Errorf("%d bytes are kept for a buffer of %d", r.cachedBytes, len(buf))
	}
}

func TestDiscardedArenaPagesAreRegisteredAnew(t *testing.T) {
	r := newTestRegistry(t)
	neighbour, err := r.arena.Alloc(block + 100)
	must(t, err)
	r.costs(1, "the neighbour", neighbour)
	for _, inUse := range []bool{false, true, false} {
		buf, err := r.arena.Alloc(block)
		must(t, err)
		r.costs(1, "a block at the address of a freed one", buf)
		if inUse {
			defer r.unexpose(r.mustExpose(buf))
		}
		r.arena.Free(buf)
	}
	r.costs(0, "the neighbour, which shared a page with them", neighbour)
}

func TestTheCacheKeepsNoObjectAliveAndTrustsNoSuccessor(t *testing.T) {
	r := newTestRegistry(t)
	seen := map[uintptr]bool{}
	for reused := false; !reused; {
		buf := make([]byte, 16*block)
		r.costs(1, "a new slice", buf)
		r.costs(0, "the slice again", buf)
		reused, seen[arena.Address(buf)] = seen[arena.Address(buf)], true
		pointer := weak.Make(&buf[0])
		// A Pinner lets go in one cycle, and the object goes in the next at the latest.
		runtime.GC()
		runtime.GC()
		if pointer.Value() != nil {
			t.Fatal("an idle registration keeps its slice alive")
		}
	}
	if len(r.cached) > len(seen) {
		t.Errorf("%d registrations are kept for %d addresses", len(r.cached), len(seen))
	}
}

func TestTheCacheGivesWayAtTheDevicesLimit(t *testing.T) {
	r := newTestRegistry(t)
	r.strict.limit = 3 * block / 2
	for range 3 {
		r.costs(1, "a slice for which only the cache has room", make([]byte, block/2+1))
	}
}

func TestTheCacheStaysWithinItsLimits(t *testing.T) {
	for name, test := range map[string]struct{ budget, longest int }{"bytes": {10 * block, 3 * block}, "entries": {ampleBudget, 2}} {
		t.Run(name, func(t *testing.T) {
			needAdapter(t) // An emulated host takes minutes to register so much.
			r := newTestRegistry(t)
			r.budget = test.budget
			random, pool := rand.New(rand.NewPCG(1, 2)), make([]byte, 64*block)
			var keys []uint32
			var lengths []int
			for range 2 * maxCached {
				buf := pool[random.IntN(len(pool)-test.longest):][:1+random.IntN(test.longest)]
				keys, lengths = append(keys, r.mustExpose(buf)), append(lengths, len(buf))
				for len(keys) > random.IntN(8) {
					i := random.IntN(len(keys))
					r.unexpose(keys[i])
					keys, lengths = slices.Delete(keys, i, i+1), slices.Delete(lengths, i, i+1)
				}
				exposed := 0
				for _, length := range lengths {
					exposed += length
				}
				if r.strict.remoteBytes() > r.cachedBytes+exposed || r.strict.registered > r.budget+exposed ||
					len(r.strict.regions) > maxCached+len(keys) || r.bytes != uint64(r.strict.registered) {
					t.Fatalf("with %d bytes exposed, peers reach %d, and %d registrations hold %d, counted as %d",
						exposed, r.strict.remoteBytes(), len(r.strict.regions), r.strict.registered, r.bytes)
				}
			}
			if r.registrations <= maxCached || len(r.cached) < 2 {
				t.Errorf("%d registrations, of which %d are kept, never met the limit", r.registrations, len(r.cached))
			}
		})
	}
}

func TestTheBudgetRespectsMemlock(t *testing.T) {
	for _, test := range []struct {
		limit       uint64
		ports, want int
	}{
		{64 << 10, 1, 0},
		{lockedNeed + 4<<20, 1, 2 << 20},
		{2*lockedNeed + 4<<20, 2, 1 << 20},
		{unix.RLIM_INFINITY, 4, int(maxCachedBytes())},
	} {
		if got := cacheBudget(test.limit, test.ports); got != test.want {
			t.Errorf("a limit of %d gives each of %d ports %d, want %d", test.limit, test.ports, got, test.want)
		}
	}
}
