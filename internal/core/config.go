package core

import (
	"log/slog"
	"time"

	"github.com/tryst/tryst/internal/core/buffer"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/rendezvous"
)

// Config is what a rank's job and its engine are made of. The engine closes Machine and Memory when it ends.
type Config struct {
	Rank, Size int
	Node       uint64 // the same on ranks that share a node
	Forced     rendezvous.Protocol
	Check      bool
	Logger     *slog.Logger
	Machine    sched.Machine
	Memory     buffer.Memory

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
