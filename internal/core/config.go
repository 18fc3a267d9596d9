package core

import (
	"io"
	"log/slog"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/wire"
)

// Config is what an engine is made of. It closes Machine and Memory when it ends.
type Config struct {
	Rank, Size int
	Node       uint64 // the same on ranks that share a node
	Forced     wire.Protocol
	Check      bool
	Logger     *slog.Logger
	Machine    Machine
	Memory     Memory

	Record  bool            // a trace
	Profile []profile.Entry // to follow
	Epoch   time.Duration   // CLOCK_MONOTONIC less the Machine's time
	OneHost bool            // all ranks are known to share that clock

	// The rest let a small simulated run reach what a real one needs gigabytes or luck for.
	// Their zero values are the usual ones, and all ranks must have the same.

	Window    int  // unreceived bytes from one sender; 16 KiB at least
	Envelopes int  // unreceived messages from one sender
	Staging   int  // bytes that the rank may have staged
	Contended bool // act as if another goroutine always wanted the lock
}

// A Machine is the engine's only source of time, goroutines and sleep, so that a
// simulator can supply all three. Await, YieldProcessor and Sleep are called without
// the lock, and are the only places where another goroutine of the engine must run.
type Machine interface {
	// Now is a monotonic time, above zero.
	Now() time.Duration
	// Go runs f in a new goroutine.
	Go(f func())
	// Await receives from wake, unless done, which may be nil, is closed first.
	Await(wake, done <-chan struct{}) (woken bool)
	// YieldProcessor lets other goroutines run.
	YieldProcessor()
	// YieldThread lets other processes run.
	YieldThread()
	// Processors is how many goroutines can run at once.
	Processors() int
	// Shared reports whether other ranks are goroutines of this process.
	Shared() bool

	// The rest are those of poller.Poller.

	Watch(fd int, events uint32, ready func()) error
	Unwatch(fd int)
	Check() bool
	Limit(d time.Duration)
	Interrupt()
	Sleep(listen bool)
	io.Closer
}

// Memory is what peers on this node may map, as in arena.Arena.
type Memory interface {
	Alloc(size int) ([]byte, error)
	Free(block []byte) bool
	Stage(size int) ([]byte, error)
	Unstage(block []byte)
	Locate(b []byte) (where arena.Segment, offset int, ok bool)
	io.Closer
}
