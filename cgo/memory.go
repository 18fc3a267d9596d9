package cgo

import (
	"runtime"
	"unsafe"
	"weak"
)

// Memory is a registration. It can be used again after Deregister.
//
// Invariant: while a request or a peer may use Addr, the bytes there are pinned.
// Pinning makes them escape, so they are never on a stack that could move.
type Memory struct {
	Addr                uint64
	LocalKey, RemoteKey uint32

	region unsafe.Pointer // the library's ibv_mr
	pinner runtime.Pinner
}

// Unpin lets the collector free the bytes of a registration that no request and no
// peer is using. The device keeps the pages that it was given, which after that may
// no longer be the ones at Addr.
func (m *Memory) Unpin() { m.pinner.Unpin() }

// Pin undoes Unpin. The caller knows that buf, a part of m, has kept its pages:
// on the heap, because its Object is Alive.
func (m *Memory) Pin(buf []byte) { m.pinner.Pin(&buf[0]) }

// An Object identifies an allocation on Go's heap without keeping it alive. It
// equals no later one at the same address. The runtime neither moves a live
// allocation nor gives its pages back to the kernel.
type Object struct{ base weak.Pointer[byte] }

// ObjectOf returns the allocation that holds buf, which is not empty. It reports
// false for memory outside the heap, such as a mapping or a global variable.
func ObjectOf(buf []byte) (Object, bool) {
	first := unsafe.Pointer(&buf[0])
	base, _, _ := findObject(uintptr(first), 0, 0)
	if base == 0 {
		return Object{}, false
	}
	// weak.Make also keeps buf off the stack, where its address could change.
	return Object{weak.Make((*byte)(unsafe.Add(first, -int(uintptr(first)-base))))}, true
}

// Alive reports whether the allocation still exists, and so still has its addresses and pages.
func (o Object) Alive() bool { return o.base.Value() != nil }

// OnCollection has another goroutine call f some time after the allocation, which is Alive, has ended.
func (o Object) OnCollection(f func()) runtime.Cleanup {
	return runtime.AddCleanup(o.base.Value(), func(f func()) { f() }, f)
}

// No exported function tells heap from other memory. The runtime promises to keep
// this one's name and signature (go.dev/issue/67401).
//
//go:linkname findObject runtime.findObject
func findObject(p, refBase, refOff uintptr) (base uintptr, span unsafe.Pointer, index uintptr)
