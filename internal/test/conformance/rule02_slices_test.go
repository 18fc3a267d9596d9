package conformance

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
)

func TestRule02AnySliceWorks(t *testing.T) { check(t, sliceCases) }

var sliceCases = []testCase{
	{name: "heap slices of every size", run: heapSlices},
	{name: "a local array, while its stack moves", run: localArray},
	{name: "mapped memory between inaccessible pages", run: mappedMemory},
	{name: "a read-only file mapping", run: readOnlyMapping},
	{name: "unaligned parts of a larger slice", run: partsOfSlices},
	{name: "every element type", run: elementTypes},
	{name: "Alloc memory on either side", run: allocOnEitherSide},
	{name: "new slices while memory returns to the system", traits: ownProcess, run: scavengedSlices},
	{name: "abandoned requests survive collection", traits: ownWorld, run: abandonedRequests},
	{name: "Alloc memory never faults", traits: ownWorld, run: allocNeverFaults},
	{name: "over 4 GiB", traits: heavy | ownWorld, run: overFourGiB},
}

func heapSlices(t *rank, c *engine.Comm) {
	for _, size := range append(everySize(), big) {
		for first := range 2 {
			t.transfer(c, first, make([]byte, size+2*guardSize), size)
		}
	}
}

//go:noinline
func growStack(depth int) byte {
	var frame [1024]byte
	frame[depth%len(frame)] = 1
	if depth == 0 {
		return frame[0]
	}
	return growStack(depth-1) + frame[len(frame)-1-depth%len(frame)]
}

func localArray(t *rank, c *engine.Comm) {
	const size = 100 << 10 // small enough for the stack, if the engine hid it from escape analysis
	m := message{0, 0, size}
	for first := range 2 {
		t.background(func() {
			var array [size]byte
			var r engine.Request
			if c.Rank() != first {
				t.hear(first)
			}
			if c.Rank() == 0 {
				copy(array[:], m.bytes())
				r = engine.Isend(c, 1, 0, array[:])
			} else {
				r = engine.Irecv(c, 0, 0, array[:])
			}
			growStack(600)
			if c.Rank() == first {
				t.signal(1 - first)
			}
			t.wait(r)
			t.ok(m.begins(array[:]))
		})()
	}
}

// mmap returns size bytes that end where an inaccessible page begins, and a
// function that makes them inaccessible too.
func (t *rank) mmap(size int) (memory []byte, forbid func()) {
	t.Helper()
	page := os.Getpagesize()
	end := page + (size+page-1)/page*page
	all, err := unix.Mmap(-1, 0, end+page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	t.ok(err)
	t.Cleanup(func() {
		if !t.Failed() { // A request may still be pending.
			t.ok(unix.Munmap(all))
		}
	})
	t.ok(unix.Mprotect(all[page:end], unix.PROT_READ|unix.PROT_WRITE))
	return all[end-size : end : end], func() { t.ok(unix.Mprotect(all, unix.PROT_NONE)) }
}

func mappedMemory(t *rank, c *engine.Comm) {
	for _, size := range []int{1, 7, buffered - 1, medium, large} {
		memory, _ := t.mmap(size)
		m := message{0, 0, size}
		if c.Rank() == 0 {
			t.ok(engine.Send(t.ctx, c, 1, 0, m.fill(memory)))
		} else {
			t.ok(errOf(engine.Recv(t.ctx, c, 0, 0, memory)))
			t.ok(m.begins(memory))
		}
	}
}

func readOnlyMapping(t *rank, c *engine.Comm) {
	if c.Rank() == 1 {
		t.recv(c, 0, 0, large)
		return
	}
	name := filepath.Join(t.TempDir(), "data")
	t.ok(os.WriteFile(name, message{0, 0, large}.bytes(), 0o600))
	file, err := os.Open(name)
	t.ok(err)
	defer file.Close()
	memory, err := unix.Mmap(int(file.Fd()), 0, large, unix.PROT_READ, unix.MAP_SHARED)
	t.ok(err)
	t.ok(engine.Send(t.ctx, c, 1, 0, memory))
	t.ok(unix.Munmap(memory))
}

func partsOfSlices(t *rank, c *engine.Comm) {
	whole := make([]byte, 2*large)
	for i, offset := range []int{1, 7, 63, 4095, 4097} {
		offset += 3 * c.Rank()
		for _, size := range []int{small + 1, medium, large} {
			t.transfer(c, i%2, whole[offset:offset+size+2*guardSize], size)
		}
	}
}

type celsius float32

func elementTypes(t *rank, c *engine.Comm) {
	swapElements(t, c, func(i int) int8 { return int8(i) })
	swapElements(t, c, func(i int) uint16 { return uint16(i) })
	swapElements(t, c, func(i int) int { return -i << 33 })
	swapElements(t, c, func(i int) uintptr { return uintptr(i) })
	swapElements(t, c, func(i int) celsius { return celsius(i) / 4 })
	swapElements(t, c, func(i int) float64 { return float64(i) / 3 })
	swapElements(t, c, func(i int) complex128 { return complex(float64(i), -1) })
	swapElements(t, c, func(i int) bool { return i%3 == 0 })
}

func generate[T any](n int, element func(i int) T) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = element(i)
	}
	return s
}

func swapElements[T engine.Element](t *rank, c *engine.Comm, element func(int) T) {
	peer := 1 - c.Rank()
	for _, n := range []int{3, 9001} {
		out, in := generate(n, element), make([]T, n+2)
		sent := engine.Isend(c, peer, 0, out)
		want := engine.Status{Source: peer, Count: n}
		status, err := engine.Probe[T](t.ctx, c, peer, 0)
		t.ok(err)
		equal(t, "Probe's status", status, want)
		status, err = engine.Irecv(c, peer, 0, in).Wait(t.ctx)
		t.ok(err)
		equal(t, "status", status, want)
		if !slices.Equal(in[:n], out) {
			t.Fatalf("%d elements of %T arrived changed", n, out)
		}
		t.wait(sent)
	}
}

func allocOnEitherSide(t *rank, c *engine.Comm) {
	const room = large + 2*guardSize
	allocated := t.alloc(c, room+5)
	for _, users := range [][]int{{0}, {1}, {0, 1}} {
		memory := make([]byte, room)
		if slices.Contains(users, c.Rank()) {
			memory = allocated[5:]
		}
		for _, size := range []int{small, medium, large} {
			for first := range 2 {
				t.transfer(c, first, memory, size)
			}
		}
	}
	t.ok(engine.Free(c, allocated))
}

// scavengedSlices catches a registration that outlives the pages behind it.
func scavengedSlices(t *rank, c *engine.Comm) {
	for round := range 3 {
		size := 1<<20 + round
		t.transfer(c, round%2, make([]byte, size+2*guardSize), size)
		debug.FreeOSMemory()
	}
}

func abandonedRequests(t *rank, c *engine.Comm) {
	peer := 1 - c.Rank()
	isend(c, peer, 1, large)
	post(c, peer, 2, large)
	isend(c, peer, 3, large) // never received
	post(c, peer, 4, large)  // never matched
	runtime.GC()
	// These would take the abandoned buffers' place, had they been collected.
	decoys := generate(8, func(int) guarded { return newGuarded(large) })
	t.meet()
	t.recv(c, peer, 1, large)
	t.ssend(c, peer, 2, large)
	t.exchange(c, peer, large)
	t.meet()
	for _, decoy := range decoys {
		equal(t, "other memory is untouched", isBlank(decoy.whole), true)
	}
	t.ok(c.Close(t.ctx))
	runtime.GC()
}

func allocNeverFaults(t *rank, c *engine.Comm) {
	freed, kept := t.alloc(c, large+2*guardSize), t.alloc(c, large+2*guardSize)
	t.transfer(c, 0, freed, large)
	t.transfer(c, 1, kept, large)
	t.ok(engine.Free(c, freed))
	equal(t, "freed memory is writable", isBlank(blank(freed)), true)
	t.meet()
	t.ok(c.Close(t.ctx))
	t.meet()
	runtime.GC()
	equal(t, "freed memory is writable after Close", isBlank(blank(freed)), true)
	equal(t, "memory is writable after Close", isBlank(blank(kept)), true)
}

// overFourGiB sends mostly untouched pages, which cost the sender no memory.
func overFourGiB(t *rank, c *engine.Comm) {
	const size, stride = 4<<30 + 4099, 4<<20 - 3
	memory, _ := t.mmap(size)
	marks := append(generate(size/stride+1, func(i int) int { return i * stride }), 1<<31-1, 1<<31, 1<<32-1, 1<<32, size-1)
	mark := func(at int) byte { return byte(at%251 + 1) }
	if c.Rank() == 0 {
		for _, at := range marks {
			memory[at] = mark(at)
		}
		t.ok(engine.Send(t.ctx, c, 1, 0, memory))
		return
	}
	_ = unix.Madvise(memory[size%os.Getpagesize():], unix.MADV_HUGEPAGE) // only saves time
	status, err := engine.Recv(t.ctx, c, 0, 0, memory)
	t.ok(err)
	equal(t, "Count", status.Count, size)
	for _, at := range marks {
		if memory[at] != mark(at) {
			t.Fatalf("byte %d is %d, want %d", at, memory[at], mark(at))
		}
	}
	equal(t, "zero bytes", bytes.Count(memory, []byte{0}), size-len(marks))
}
