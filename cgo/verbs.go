// Package cgo is a thin, batched bridge to libibverbs, which it loads at run
// time. Its types are interfaces so that a build without cgo needs only an Open
// that fails.
//
// It is a part of the engine; programs import package engine instead.
package cgo

import "time"

// A Device is an open adapter with one protection domain. It is goroutine-safe.
type Device interface {
	Limits() Limits
	// Port describes a port; they are numbered from 1.
	Port(number int) (Port, error)
	// GIDs lists the valid entries in the address tables of all ports.
	GIDs() ([]GID, error)
	// PartitionKeys gives a port's table of them, in which 0 is an empty entry.
	PartitionKeys(port int) ([]uint16, error)

	// Register pins buf, which is not empty, and fills in m, which is not in use.
	Register(m *Memory, buf []byte, access Access) error
	// Deregister undoes Register. If it fails, m stays pinned and must be kept.
	Deregister(m *Memory) error

	// NewQueues makes a completion queue and a shared receive queue of these depths.
	NewQueues(completions, receives int) (Queues, error)

	// EventFD is readable while NextEvent has something to return.
	EventFD() int
	// NextEvent returns an asynchronous event, if there is one.
	NextEvent() (Event, bool)

	// Close follows the end of everything made from the device.
	Close() error
}

// Queues are the completion queue and receive queue that queue pairs share.
// Receive, Poll and the Post of those pairs use one scratch space, so only one
// of them may run at a time.
type Queues interface {
	// NewPair makes a reliable queue pair on port that holds depth requests. Its other end
	// has no remote access but that given, whatever keys it knows.
	NewPair(port, depth int, remote Access) (Pair, error)
	// Receive posts buffers for incoming sends.
	Receive(buffers []Buffer) error
	// Poll fills the start of into, and returns how many it filled: fewer than
	// both Batch and len(into) only if no more were there.
	Poll(into []Completion) (int, error)

	// Notify makes CQEventFD readable at the next completion, once.
	Notify() error
	CQEventFD() int
	// ClearCQEvents empties CQEventFD.
	ClearCQEvents()

	// Close follows that of every pair.
	Close() error
}

// A Pair is one end of a reliable connection.
type Pair interface {
	Number() uint32
	// MaxInline is the longest Work that may be Inline.
	MaxInline() int
	// Connect makes the pair ready to receive and send.
	Connect(path Path) error
	// Post starts work, in order. After an error, some of it may have started.
	Post(work []Work) error
	// PostAlone is Post for one request, and may run beside any other call.
	PostAlone(work Work) error
	// Break stops the pair; what was posted completes with errors.
	Break() error
	// Close destroys the pair. The provider may discard its unpolled completions.
	Close() error
}

// Batch is the most requests or completions that cross into C in one call.
const Batch = 32

// Limits are a device's fixed properties.
type Limits struct {
	IWARP                                    bool
	Ports                                    int
	SendDepth, ReceiveDepth, CompletionDepth int
	// RDMA reads that a pair can have outstanding, and can serve at once.
	ReadsOut, ReadsIn int
}

// A Port is the present state of a device's port.
type Port struct {
	Active     bool
	Ethernet   bool // RoCE, not InfiniBand
	NeedsGID   bool // packets must carry a global route
	LID        uint16
	MTU        int // bytes
	MaxMessage int
}

// A GID is an entry of a port's address table.
type GID struct {
	Port, Index int
	Address     [16]byte
	RoCEv2      bool
}

// A Path is what a pair needs to know to reach its other end.
type Path struct {
	Pair              uint32 // the other end's number
	LID               uint16
	Global            bool // route by GID, from the local entry SourceGID
	GID               [16]byte
	SourceGID         int
	MTU               int // bytes: a power of two from 256 to 4096
	SendPSN, RecvPSN  uint32
	ReadsOut, ReadsIn int

	PartitionIndex int // in the port's table of partition keys
	ServiceLevel   int
	TrafficClass   int // only a Global route carries it

	// AckTimeout is how long a packet may go unanswered before it is sent again. It
	// is rounded up to 4.096 µs times a power of two; 0 means 1.07 s.
	AckTimeout time.Duration
	// Retries is how often that happens before the pair breaks: 1 to 7, or 0 for 7.
	Retries int
}

// Access says what a device may do to registered memory, beyond reading it locally.
type Access int

// Access rights, with the values of ibv_access_flags.
const (
	LocalWrite  Access = 1
	RemoteWrite Access = 2 // needs LocalWrite too
	RemoteRead  Access = 4
	// RelaxedOrdering lets the bus reorder the device's accesses, which some hosts need for full
	// speed. A completion still follows the bytes of all earlier requests. A device may ignore it.
	RelaxedOrdering Access = 1 << 20
)

// A Buffer is a range of registered memory, with an ID for its completion.
type Buffer struct {
	ID     uint64
	Addr   uint64
	Length uint32
	Key    uint32 // the memory's LocalKey
}

// An Op is a kind of Work.
type Op int

// Operations, with the values of ibv_wr_opcode.
const (
	Write Op = 0
	Send  Op = 2
	Read  Op = 4
)

// Work is a request on a pair's send queue.
type Work struct {
	Buffer
	Op         Op
	Signaled   bool // complete even on success
	Inline     bool // Post copies the bytes; not for Read
	RemoteAddr uint64
	RemoteKey  uint32
}

// A Completion ends a Work, with all earlier ones of its pair, or a receive.
type Completion struct {
	ID     uint64
	Pair   uint32
	Length int // of a successful receive
	Err    error
}

// An Event is news that belongs to no request.
type Event struct {
	Kind EventKind
	Pair uint32 // for PairFailed and PairQuiet
	Port int    // for PortDown and PortUp
	Text string
}

// An EventKind classifies an Event.
type EventKind int

const (
	// Other events need no action.
	Other EventKind = iota
	// PairFailed means that the device has broken a pair.
	PairFailed
	// PairQuiet means that a broken pair will take no more receive buffers.
	PairQuiet
	// DeviceFailed means that the device or a shared queue is beyond use.
	DeviceFailed
	// PortDown means that a port has lost its link. Its pairs go on retrying.
	PortDown
	// PortUp means that a port has become active.
	PortUp
)
