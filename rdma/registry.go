package rdma

// Registering memory pins its pages in the kernel, which is slow, so registrations
// are kept. A kept one is right only while its addresses have the same pages. That
// is known of two kinds of memory: the arena's, which says when it discards pages,
// and an object on Go's heap, for as long as it is the same object. Anything else,
// such as a program's own mapping, is registered for one transfer.
//
// A kept registration gives peers no access. They get that through a window
// (window.go), which ends with the exposure (exposure.go).

import (
	"cmp"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/sys/arena"
)

// The limits of the registrations that one port keeps.
const (
	maxCachedBytes = 256 << 20
	maxCached      = 1024
)

// A registration is a range of the program's memory that the device knows.
type registration struct {
	cgo.Memory
	length int
	users  int

	cached bool
	object cgo.Object // zero in the arena
	node   list.Node[*registration]
}

func (g *registration) end() uint64 { return g.Addr + uint64(g.length) }

// A registry registers the buffers of transfers. The core's lock guards it.
type registry struct {
	device cgo.Device
	arena  *arena.Arena

	budget, cachedBytes int
	cached              []*registration          // by address; they may overlap
	idle                list.List[*registration] // cached and unused, oldest first
	spare               list.Pool[registration]

	exposed map[uint32]exposure // by remote key
	binder  binder

	refusal         error // of the last registration that failed
	refusalReported bool

	registrations, bytes uint64
	stuck                []*registration // could not be deregistered, so they are kept
	err                  error           // why
}

func newRegistry(device cgo.Device, port port) registry {
	return registry{device: device, budget: cacheBudget(lockedLimit(), 1), exposed: map[uint32]exposure{}, binder: newBinder(device, port)}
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
	r.registrations++
	r.bytes += uint64(len(buf))
	return g
}

// reuse returns a cached registration that holds the start of buf and that fits
// accepts, or else a new one of buf, or nil if buf cannot be cached.
func (r *registry) reuse(buf []byte, fits func(*registration) bool) *registration {
	object, ok := cgo.ObjectOf(buf)
	if !ok && r.arena != nil {
		_, _, ok = r.arena.Locate(buf)
	}
	if !ok {
		return nil
	}
	start := uint64(arena.Address(buf))
	for _, g := range slices.Backward(r.cached[:r.after(start)]) {
		if g.object == object && g.end() > start && fits(g) {
			if g.users++; g.users == 1 {
				g.node.Remove()
				g.Pin(buf)
			}
			return g
		}
	}
	// Whatever else was at these addresses has been collected.
	r.forget(buf, func(g *registration) bool { return g.object != object })
	if !r.makeRoom(len(buf)) {
		return nil
	}
	access := cgo.LocalWrite
	if r.binder.usable {
		access |= cgo.BindWindows
	}
	g := r.register(buf, access)
	if g != nil {
		g.cached, g.object = true, object
		r.cached = slices.Insert(r.cached, r.after(start), g)
		r.cachedBytes += g.length
	}
	return g
}

// after gives the index of the first cached registration that begins past addr.
func (r *registry) after(addr uint64) int {
	i, _ := slices.BinarySearchFunc(r.cached, addr+1, func(g *registration, addr uint64) int { return cmp.Compare(g.Addr, addr) })
	return i
}

func (r *registry) makeRoom(length int) bool {
	for r.cachedBytes+length > r.budget || len(r.cached) == maxCached {
		if length > r.budget || r.idle.Len() == 0 {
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

// uncache ends g now, or if it is in use, with its last user.
func (r *registry) uncache(g *registration) {
	i := slices.Index(r.cached, g)
	r.cached = slices.Delete(r.cached, i, i+1)
	r.cachedBytes -= g.length
	g.cached, g.object = false, cgo.Object{}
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
	r.bytes -= uint64(g.length)
	r.spare.Put(g)
}

func (r *registry) count(counters map[string]uint64) {
	counters["rdma.registrations"] += r.registrations
	counters["rdma.registered_bytes"] += r.bytes
}

// close follows the end of every transfer.
func (r *registry) close() error {
	for key := range r.exposed {
		r.revoke(key)
	}
	err := r.binder.close()
	for len(r.cached) > 0 {
		r.uncache(r.cached[len(r.cached)-1])
	}
	return errors.Join(err, r.err)
}
