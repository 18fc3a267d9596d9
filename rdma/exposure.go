package rdma

// A remote key covers exactly the buffer that was exposed, with the one right that
// was given, until it is revoked. Where the device has memory windows, the key is
// that of a window on a cached registration. Otherwise it is that of a registration
// which is made for the exposure and ends with it.

import (
	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/sys/arena"
)

type exposure struct {
	memory *registration
	window *cgo.Window // nil if memory has the access itself
}

// expose returns a remote key for buf, unless the device cannot have it.
func (r *registry) expose(buf []byte, access cgo.Access) (key uint32, ok bool) {
	e := r.throughWindow(buf, access)
	if e.window != nil {
		key = e.window.Key
	} else {
		// Asking for no write access is also what lets read-only mappings register.
		if access == cgo.RemoteWrite {
			access |= cgo.LocalWrite
		}
		if e.memory = r.register(buf, access); e.memory == nil {
			return 0, false
		}
		key = e.memory.RemoteKey
	}
	r.exposed[key] = e
	return key, true
}

func (r *registry) throughWindow(buf []byte, access cgo.Access) exposure {
	if !r.binder.usable {
		return exposure{}
	}
	start := func() uint64 { return uint64(arena.Address(buf)) }
	memory := r.reuse(buf, func(g *registration) bool {
		if r.binder.loose {
			return g.Addr == start() && g.length == len(buf)
		}
		return g.end() >= start()+uint64(len(buf))
	})
	if memory == nil {
		return exposure{}
	}
	window := r.binder.bind(&memory.Memory, start(), len(buf), access)
	if window == nil {
		r.release(memory)
		return exposure{}
	}
	return exposure{memory, window}
}

// revoke returns once the device refuses key.
func (r *registry) revoke(key uint32) {
	e, ok := r.exposed[key]
	if !ok {
		return
	}
	delete(r.exposed, key)
	if e.window != nil {
		if err := r.binder.unbind(e.window, &e.memory.Memory); err != nil {
			r.stuck, r.err = append(r.stuck, e.memory), err
			return
		}
	}
	r.release(e.memory)
}
