package cgo

import (
	"runtime"
	"unsafe"
)

// Memory is a registration. It can be used again after Deregister.
//
// Invariant: while a device knows Addr, the bytes there are pinned. Pinning
// makes them escape, so they are never on a stack that could move.
type Memory struct {
	Addr                uint64
	LocalKey, RemoteKey uint32

	region unsafe.Pointer // the library's ibv_mr
	pinner runtime.Pinner
}
