package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
)

// A footprint is what one rank holds after an all-to-all.
type footprint struct {
	Peers    map[string]uint64 // by transport
	Counters map[string]uint64 // as the traffic ended
	// Bytes. A transport may give back what only a burst needs, so all but Peak are
	// read once it has.
	Mapped, Peak, Kernel, Heap, PageTables float64
}

// beChannelsRank is a child's part in "channels".
func beChannelsRank(ctx context.Context, p parent, o Options) error {
	heapBefore := liveHeap()
	world, err := engine.Init(ctx)
	if err != nil {
		return err
	}
	// The parents end the job only when it has nothing left to deliver, or has failed.
	defer func() { _ = world.Close(ctx) }()

	heapBefore += stockRequests(world)
	f, err := measureFootprint(ctx, world, o)
	if err != nil {
		return err
	}
	f.Heap -= heapBefore
	color := -1
	if world.Rank() == 0 || world.Rank() == world.Size()/2 {
		color = 0
	}
	pair, err := world.Split(ctx, color, 0)
	if err != nil {
		return err
	}
	for err = tell(f); err == nil; {
		var k Case
		var m Measurement
		if err = await(p, &k); errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			m, err = Measure(ctx, pair, k)
		}
		if err == nil {
			err = tell(Summarize(m.Samples).Median)
		}
	}
	return err
}

// stockRequests fills the engine's pool with as many requests as the all-to-all has
// pending at once, and returns their memory. That follows the program, not the peers.
func stockRequests(c *engine.Comm) float64 {
	before := liveHeap()
	requests := make([]engine.Request, 2*(c.Size()-1))
	for i := range requests {
		requests[i] = engine.Irecv[byte](c, c.Rank(), i/2, nil)
	}
	for _, r := range requests {
		r.Cancel()
		_, _, _ = r.Test() // which ends it, as cancelled
	}
	return liveHeap() - before
}

func measureFootprint(ctx context.Context, c *engine.Comm, o Options) (f footprint, err error) {
	if f.Peak, err = allToAll(ctx, c, o); err != nil {
		return f, err
	}
	f.Counters, f.Peers = c.Stats().Counters, map[string]uint64{}
	for rank := range c.Size() {
		if rank != c.Rank() {
			f.Peers[c.Transport(rank)]++
		}
	}
	// What is still there at the deadline is reported as it is.
	const patience, interval = 10 * time.Second, 50 * time.Millisecond
	for deadline := now() + patience; c.Stats().Counters["shm.overflow_bytes"] > 0 && now() < deadline; {
		time.Sleep(interval)
	}
	f.Mapped, f.Heap = channelBytes(c), liveHeap()
	f.Peak = max(f.Peak, f.Mapped)

	allocated, err := allocatedChannels()
	status, statusErr := os.ReadFile("/proc/self/status")
	f.Kernel, f.PageTables = allocated+statusBytes(string(status), "VmPin"), statusBytes(string(status), "VmPTE")
	return f, errors.Join(err, statusErr)
}

// allToAll sends checked messages of each size from every rank to every other, and
// returns the most channel memory that it saw.
func allToAll(ctx context.Context, c *engine.Comm, o Options) (peak float64, err error) {
	own, ranks := c.Rank(), c.Size()
	out, in := make([]byte, ranks*o.Sizes.Max), make([]byte, ranks*o.Sizes.Max)
	// Connecting to all at once would leave Go's runtime with spare goroutines for each.
	for distance := 1; distance < ranks; distance++ {
		if _, err := engine.Sendrecv[byte](ctx, c, (own+distance)%ranks, 0, nil, (own+ranks-distance)%ranks, 0, nil); err != nil {
			return 0, err
		}
	}
	var requests []engine.Request
	for _, size := range o.Sizes.List(2) {
		for round := range o.Iterations {
			seed := func(from, to int) uint64 { return mix(uint64(round), size, from, to) }
			requests = requests[:0]
			for distance := 1; distance < ranks; distance++ {
				from := (own + ranks - distance) % ranks
				requests = append(requests, engine.Irecv(c, from, 0, in[from*size:][:size]))
			}
			// A message that came before its receive would be kept on the heap, and so be
			// counted though it is the program's.
			if err := c.Barrier(ctx); err != nil {
				return 0, err
			}
			for distance := 1; distance < ranks; distance++ {
				to := (own + distance) % ranks
				fill(out[to*size:][:size], seed(own, to), 0)
				requests = append(requests, engine.Isend(c, to, 0, out[to*size:][:size]))
			}
			peak = max(peak, channelBytes(c))
			if err := engine.WaitAll(ctx, requests...); err != nil {
				return 0, err
			}
			for from := range ranks {
				if at := firstWrongByte(in[from*size:][:size], seed(from, own)); at >= 0 && from != own {
					return 0, wrongByte(at, size, from, own)
				}
			}
		}
	}
	return peak, c.Barrier(ctx)
}

func channelBytes(c *engine.Comm) (total float64) {
	for name, n := range c.Stats().Counters {
		if strings.HasSuffix(name, ".channel_bytes") {
			total += float64(n)
		}
	}
	return total
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // the first only ages what is in a sync.Pool
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// allocatedChannels asks the kernel what it has allocated for this rank's shm segment.
// A rank keeps no descriptor of its peers' segments.
func allocatedChannels() (bytes float64, err error) {
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	for _, path := range descriptors {
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "/memfd:tryst-channels") {
			var stat unix.Stat_t
			err = errors.Join(err, unix.Stat(path, &stat))
			bytes += float64(stat.Blocks) * 512
		}
	}
	return bytes, err
}

// statusBytes returns a field of /proc/self/status, or 0 if the kernel has none such.
func statusBytes(status, field string) float64 {
	var kibibytes float64
	_, rest, _ := strings.Cut(status, "\n"+field+":")
	_, _ = fmt.Sscan(rest, &kibibytes)
	return 1024 * kibibytes
}
