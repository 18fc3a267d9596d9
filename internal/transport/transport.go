// Package transport says what the core needs from a way of reaching peers.
// Transports move records and bytes, and know nothing of tags or protocols.
//
// The core calls every method with its lock held, unless the method says
// otherwise, so none may block. A transport calls its Host and Receivers only
// from Start, Poll, Next and the callbacks given to Watch, except that any locked
// method may call Watch, Unwatch and Wake. A Receiver may in turn call Send,
// Flush, Expose and Unexpose on any link, and nothing else.
//
// It is a part of the engine; programs import package engine instead.
package transport

import (
	"errors"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/tryst/tryst/internal/wire"
)

// MinRecord is the record size that every link can carry: 8 KiB and a header.
const MinRecord = 8<<10 + wire.MaxHead

// A Transport makes links and polls them.
type Transport interface {
	// Name is what users call the transport. It needs no lock.
	Name() string
	// Device describes what the transport runs on, for people.
	Device() string
	// Network is the kind of socket that Join needs: "unix" or "tcp". It needs no lock.
	Network() string
	// Join turns an authenticated socket to a peer into a link. Both ends call
	// it at once, without the lock; it may block until conn's deadline or until
	// conn is closed. The caller closes conn afterwards, so a link keeps a
	// duplicate of the descriptor (see Keep).
	Join(conn net.Conn, peer int) (Link, error)
	// Poll delivers what has arrived, sends what was held back, and reports
	// whether anything happened. Waiters call it in a tight loop.
	Poll() bool
	// Arm prepares for sleep: whatever would next make Poll report true, or give
	// room to a link that refused a record, must make a watched descriptor
	// ready. It returns false if there is work already.
	Arm() bool
	// Count adds what an operator would graph, under keys that begin with Name and a dot.
	Count(counters map[string]uint64)
	// Close frees everything. Every link has been closed.
	Close() error
}

// A Link is a reliable, ordered channel of records to one peer, and where the
// hardware allows, direct access to memory that the peer has exposed.
type Link interface {
	// Start begins delivery to r. Records that the peer sent earlier are not lost.
	Start(r Receiver) error
	// Traits is read once, after Start.
	Traits() Traits

	// Send queues head and body as one record and keeps neither. It returns false,
	// having done nothing, if there is no room now or the link is broken.
	Send(head, body []byte) bool
	// Flush sends the queued records on their way and wakes the peer if it sleeps.
	Flush()
	// Buffered reports whether Flush has had to leave records in this process's own memory,
	// for want of room. They go with a later Poll, which then reports true.
	Buffered() bool
	// Drained reports whether the peer would get every record sent so far even if
	// this process ended now. The core asks again on a timer.
	Drained() bool

	// Expose lets the peer read buf, or write it, until Unexpose. It returns the
	// zero Region if it cannot.
	Expose(buf []byte, writable bool) wire.Region
	// Unexpose ends an exposure. The peer has finished with it, or is fenced.
	Unexpose(region wire.Region)
	// Move starts or continues m, doing a bounded amount of work. A record sent
	// after a write has ended arrives after its bytes are in place. On a link that
	// Maps, the Alloc memory of a peer that has died can be read until Close.
	Move(m *Move) Outcome

	// Fence ends the link's traffic. It returns true once neither the peer nor a
	// device can touch exposed memory or that of a pending Move, and the core
	// asks again on a timer until then. The Receiver is not called after Fence.
	Fence() bool
	// Close frees the link, which is fenced with nothing exposed, or was never
	// started (then the lock is not needed). The peer's Receiver gets Down.
	Close()
}

// A FastPath is a Link on which a small record costs so little that the calls around it matter.
type FastPath interface {
	// Put is Send and then Flush, for a head of two little-endian words.
	Put(first, second uint64, body []byte) bool
}

// ClaimWords is the number of words that each end of a Claimer has.
const ClaimWords = 8

// A Claimer is a FastPath in shared memory.
type Claimer interface {
	// ClaimWord returns one of this end's words, or of the peer's. Both ends may change both, until Close.
	ClaimWord(own bool, index int) *atomic.Uint64
}

// A Reader is a Transport whose records lie in memory, so that a waiter can watch for one and take it itself.
type Reader interface {
	// Next returns, instead of delivering it, the record that Poll would deliver next from a link of its own, or from any
	// link if that is nil. It looks up to so many times. The record is valid until the next call of Next or
	// Poll. If there is none, more says whether one may still come this way, rather than need a Poll.
	Next(from Link, looks int) (to Receiver, record []byte, more bool)
	// Unread puts back the record that Next has just returned.
	Unread()
}

// A Receiver takes what arrives on one link.
type Receiver interface {
	// Deliver handles a record, whose bytes it does not keep. It returns false if
	// the waiter has what it came for, as a hint to leave the rest for later.
	Deliver(record []byte) bool
	// Land is an alternative to Deliver for a record of size bytes, over
	// MinRecord, that begins with start (wire.MaxHead bytes at least). It returns where the
	// end of the record belongs; the link puts it there and calls Landed before it
	// delivers anything else. Nil means that the record is invalid.
	Land(start []byte, size int) []byte
	// Landed follows Land, and returns the same hint as Deliver.
	Landed() bool
	// Moved ends a Move that was Pending.
	Moved(m *Move)
	// Down reports that the link is broken, after every record that had arrived.
	Down(err error)
}

// A Move copies between Local and the same number of bytes at Offset in Remote.
// The core has checked that the range lies within Remote.Len.
type Move struct {
	Write  bool // from Local to Remote
	Local  []byte
	Remote wire.Region
	Offset int

	// Done counts the leading bytes of Local that the link has dealt with.
	Done int
	// Mover is set by the link, to the name under which Stats counts the bytes.
	Mover string
	// Ordered is set by the link, with Pending, if a record that is sent from then on arrives after a write's bytes.
	Ordered bool
	// ID is the core's.
	ID uint64
}

// An Outcome is a link's answer to Move.
type Outcome int

const (
	// Finished means that all bytes are in place.
	Finished Outcome = iota
	// Advanced means that some work was done: call again.
	Advanced
	// Retry means that nothing can be done until Poll has reported something.
	Retry
	// Pending means that a device has the rest, and Receiver.Moved will follow.
	Pending
	// Refused means that the bytes from Done on must be relayed as records.
	// Those before Done are in place.
	Refused
)

// Traits are a link's limits, and first guesses at its costs, which the
// selector corrects from real transfers.
type Traits struct {
	// Chunk is the longest body that Send takes beside a head of wire.MaxHead bytes; 8 KiB at least.
	Chunk int
	// Pipelined says that the receiver's CPU copies one record while the sender's
	// writes the next, so that relaying is a way for both to share the work.
	Pipelined bool
	// EagerLimit is the longest message for which a handshake costs more than
	// relaying; 8 KiB at least.
	EagerLimit int
	// Maps says that memory is shared: a Move to or from the peer's Alloc memory is a
	// plain copy, and every record, however long, comes whole to Deliver.
	Maps bool
	// Offloaded says that a device, not the caller's CPU, carries out a Move.
	Offloaded bool
	// MovesAll says that this end exposes nothing, and MovesNothing that the other end does not.
	MovesAll, MovesNothing bool

	Latency time.Duration // of a small record, one way
	Setup   time.Duration // of a Move, before its first byte
	// Bytes per nanosecond of a Move (0 if Expose never works), and of relaying.
	MoveRate, RelayRate float64
}

// A Host is the core, as a transport sees it.
type Host interface {
	// Watch calls ready, with the lock held, while fd has one of the epoll events
	// (level-triggered). Calling it again replaces the events and the callback.
	// Callbacks run when the rank sleeps, every few milliseconds otherwise, and in Check.
	Watch(fd int, events uint32, ready func()) error
	// Unwatch must precede closing fd.
	Unwatch(fd int)
	// Check runs the callbacks of ready descriptors now, at the price of a system
	// call, and reports whether there were any. Only Poll may call it.
	Check() bool
	// Wake asks for a Poll soon, even if the program makes no further call.
	Wake()
	// Logger takes notices, such as a fall back to something slower. It needs no lock.
	Logger() *slog.Logger
}

// ErrNotListening within the error of Unreachable says that the rank's host
// answered but the rank did not: it has exited or died.
var ErrNotListening = errors.New("it no longer listens")

// A Connector makes links on demand.
type Connector interface {
	// Connect returns at once; the core hears the outcome. It does nothing
	// if rank is connected or being connected.
	Connect(rank int)
}
