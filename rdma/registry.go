package rdma

// Registering memory pins its pages in the kernel, which is slow, so registrations
// are kept. A kept one is right only while its addresses have the same pages. That
// is known of two kinds of memory: the arena's, which says when it discards pages,
// and an object on Go's heap, for as long as it is the same object. Anything else,
// such as a program's own mapping, is registered for one transfer.
//
// A kept registration lets peers other than clients read and write, so one key serves every use of its bytes,
// and stays valid between transfers. It ends soon after its object is collected. The key of
// any other registration has one right, and ends with its transfer.

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/sys/arena"
)

// maxCached is how many registrations one port keeps.
const maxCached = 4096

// A registration is a range of the program's memory that the device knows.
type registration struct {
	cgo.Memory
	length           int
	users, exposures int // an exposure is one kind of user

	cached  bool
	object  cgo.Object // zero in the arena
	cleanup runtime.Cleanup
	node    list.Node[*registration]
}

func (g *registration) end() uint64 { return g.Addr + uint64(g.length) }

// stale reports whether g's object has been collected.
func (g *registration) stale() bool { return g.object != cgo.Object{} && !g.object.Alive() }

// A registry registers the buffers of transfers. The core's lock guards it.
type registry struct {
	device   cgo.Device
	arena    *arena.Arena
	ordering cgo.Access // RelaxedOrdering, or 0
	remote   cgo.Access // what a kept registration allows the peers

	budget, cachedBytes int
	cached              []*registration          // by address; they may overlap
	idle                list.List[*registration] // cached and unused, oldest first
	spare               list.Pool[registration]

	byKey map[uint32]*registration // all of them, by remote key

	// The collector sets collected, and then calls onCollection, without the lock.
	collected    *atomic.Bool
	onCollection func()

	refusal         error // of the last registration that failed
	refusalReported bool

	registrations, bytes uint64
	stuck                []*registration // could not be deregistered, so they are kept
	err                  error           // why
}

func newRegistry(device cgo.Device, config Config) registry {
	r := registry{device: device, remote: config.Peers.remoteAccess(), budget: cacheBudget(lockable(), 1), byKey: map[uint32]*registration{}, collected: new(atomic.Bool)}
	if !config.StrictOrdering {
		r.ordering = cgo.RelaxedOrdering
	}
	return r
}

// watch lets r keep registrations of memory's blocks.
func (r *registry) watch(memory *arena.Arena) {
	r.arena = memory
	memory.OnDiscard(func(pages []byte) { r.forget(pages, func(*registration) bool { return true }) })
}

// register registers buf for one user. It returns nil if the device cannot have
// buf: it is past the locked-memory limit, say, or in a mapping that cannot be pinned.
func (r *registry) register(buf []byte, access cgo.Access) *registration {
	g := r.spare.Get()
	access |= r.ordering
	err := r.device.Register(&g.Memory, buf, access)
	if errors.Is(err, unix.ENOMEM) && r.idle.Len() > 0 && uint64(len(buf)) < lockedLimit() {
		for r.idle.Len() > 0 {
			r.uncache(r.idle.First().Value)
		}
		err = r.device.Register(&g.Memory, buf, access)
	}
	if err != nil {
		r.spare.Put(g)
		r.refusal = err
		return nil
	}
	g.length, g.users, g.node.Value = len(buf), 1, g
	r.byKey[g.RemoteKey] = g
	r.registrations++
	r.bytes += uint64(len(buf))
	return g
}

// find returns a cached registration that holds the first bytes of buf, at least so many, or nil.
func (r *registry) find(buf []byte, least int) *registration {
	start := uint64(arena.Address(buf))
	for _, g := range slices.Backward(r.cached[:r.after(start)]) {
		// While an object lives, whatever lies at its addresses is a part of it.
		if g.end() >= start+uint64(least) && !g.stale() {
			if g.users++; g.users == 1 {
				g.node.Remove()
				g.Pin(buf)
			}
			return g
		}
	}
	return nil
}

// keep registers buf for the cache, or returns nil if it cannot be kept.
func (r *registry) keep(buf []byte) *registration {
	object, onHeap := cgo.ObjectOf(buf)
	inArena := false
	if !onHeap && r.arena != nil {
		_, _, inArena = r.arena.Locate(buf)
	}
	if !onHeap && !inArena || len(buf) > r.budget {
		return nil
	}
	// Another object at these addresses has been collected, and a part of buf is of no more use.
	start := uint64(arena.Address(buf))
	r.forget(buf, func(g *registration) bool {
		return g.object != object || g.Addr >= start && g.end() <= start+uint64(len(buf))
	})
	if !r.makeRoom(len(buf)) {
		return nil
	}
	g := r.register(buf, cgo.LocalWrite|r.remote)
	if g == nil {
		return nil
	}
	g.cached, g.object = true, object
	r.cached = slices.Insert(r.cached, r.after(start), g)
	r.cachedBytes += g.length
	if onHeap {
		collected, tell := r.collected, r.onCollection
		g.cleanup = object.OnCollection(func() {
			collected.Store(true)
			tell()
		})
	}
	return g
}

// expose returns a remote key for buf, unless the device cannot have it.
func (r *registry) expose(buf []byte, writable bool) (key uint32, ok bool) {
	g := r.find(buf, len(buf))
	if g == nil {
		g = r.keep(buf)
	}
	if g == nil {
		// Asking for no write access is also what lets read-only mappings register.
		access := cgo.RemoteRead
		if writable {
			access = cgo.RemoteWrite | cgo.LocalWrite
		}
		if g = r.register(buf, access); g == nil {
			return 0, false
		}
	}
	g.exposures++
	return g.RemoteKey, true
}

// prepare registers memory of the arena ahead of this end's own moves, as a planned channel expects.
func (r *registry) prepare(buf []byte) {
	if r.arena == nil {
		return
	}
	if _, _, inArena := r.arena.Locate(buf); inArena {
		g := r.find(buf, len(buf))
		if g == nil {
			g = r.keep(buf)
		}
		if g != nil {
			r.release(g)
		}
	}
}

// unexpose undoes one expose.
func (r *registry) unexpose(key uint32) {
	if g := r.byKey[key]; g != nil && g.exposures > 0 {
		g.exposures--
		r.release(g)
	}
}

// after gives the index of the first cached registration that begins past addr.
func (r *registry) after(addr uint64) int {
	i, _ := slices.BinarySearchFunc(r.cached, addr+1, func(g *registration, addr uint64) int { return cmp.Compare(g.Addr, addr) })
	return i
}

func (r *registry) makeRoom(length int) bool {
	for r.cachedBytes+length > r.budget || len(r.cached) == maxCached {
		if r.idle.Len() == 0 {
			return false
		}
		r.uncache(r.idle.First().Value)
	}
	return true
}

// forget uncaches the registrations that overlap buf and are stale.
func (r *registry) forget(buf []byte, stale func(*registration) bool) {
	start := uint64(arena.Address(buf))
	for i := r.after(start+uint64(len(buf))-1) - 1; i >= 0; i-- {
		if g := r.cached[i]; g.end() > start && stale(g) {
			r.uncache(g)
		}
	}
}

// dropCollected ends the registrations of objects that are gone, whose pages the heap may use again.
func (r *registry) dropCollected() {
	if !r.collected.Swap(false) {
		return
	}
	for i := len(r.cached) - 1; i >= 0; i-- {
		if g := r.cached[i]; g.stale() {
			r.uncache(g)
		}
	}
}

// uncache ends g now, or if it is in use, with its last user.
func (r *registry) uncache(g *registration) {
	i := slices.Index(r.cached, g)
	r.cached = slices.Delete(r.cached, i, i+1)
	r.cachedBytes -= g.length
	g.cleanup.Stop()
	g.cached, g.object, g.cleanup = false, cgo.Object{}, runtime.Cleanup{}
	if g.users == 0 {
		g.node.Remove()
		r.deregister(g)
	}
}

// release ends one use of g.
func (r *registry) release(g *registration) {
	switch g.users--; {
	case g.users > 0:
	case g.cached:
		g.Unpin()
		r.idle.Push(&g.node)
	default:
		r.deregister(g)
	}
}

func (r *registry) deregister(g *registration) {
	if err := r.device.Deregister(&g.Memory); err != nil {
		r.stuck, r.err = append(r.stuck, g), err
		return
	}
	delete(r.byKey, g.RemoteKey)
	r.bytes -= uint64(g.length)
	r.spare.Put(g)
}

func (r *registry) count(counters map[string]uint64) {
	counters["rdma.registrations"] += r.registrations
	counters["rdma.registered_bytes"] += r.bytes
}

// close follows the end of every transfer.
func (r *registry) close() error {
	for key, g := range r.byKey {
		for g.exposures > 0 {
			r.unexpose(key)
		}
	}
	for len(r.cached) > 0 {
		r.uncache(r.cached[len(r.cached)-1])
	}
	return r.err
}
