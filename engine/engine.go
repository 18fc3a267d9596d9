// Package engine passes messages between the processes of a job, in the manner of
// MPI, over shared memory, RDMA verbs and TCP.
//
// A program calls [Run], which gives it the [Comm] of all ranks and closes that. Start it
// with "tryst run -n N", "srun --mpi=pmi2" or mpiexec.hydra. Started by itself it is a
// job of one rank. Package [github.com/tryst/tryst/engine/enginetest] runs a job
// inside go test.
//
// Processes that come and go use [Listen] and [Dial] instead. Each connection is a Comm of two ranks,
// and package [github.com/tryst/tryst/engine/netconn] makes a net.Conn of one.
//
// Calls that carry data are generic functions, not methods:
//
//   - Blocking: [Send], [Ssend], [Recv], [RecvGrow], [Sendrecv] and [Probe].
//   - Not blocking: [Isend], [Issend] and [Irecv], which return a [Request], and [Iprobe].
//   - Collective: [Bcast], [Reduce], [Allreduce], [ReduceScatter], [Scan], [Exscan], [Gather],
//     [Allgather], [Scatter], [Alltoall] and [AlltoallInto].
//   - Collective and not blocking: [Ibcast] and [Iallreduce], like the method [Comm.Ibarrier].
//   - Planned in advance, for streams of one size: [NewChannel].
//
// # Matching
//
// A message matches the earliest posted receive with its communicator, source and
// tag, wildcards included. Messages from one sender that could match the same
// receive are matched in the order sent. Tags are 0 to 2³¹−1. A rank may send to
// itself, and an empty message is a message.
//
// # Buffers
//
// Any slice will do. It is the engine's until its blocking call returns or its
// request ends, and is never touched afterwards. One that is being sent may be read,
// and sent again. A receive writes nothing past the message's length.
//
// # Progress and cancellation
//
// Everything is safe for concurrent use. Once both sides have started, a transfer
// finishes even if one of them makes no further call. When a blocking call's context
// ends, either the message is transferred and the call ends as usual, or nothing is
// and the error is [ErrCanceled]. Cancelling what a peer knows of waits for that peer.
//
// # Collectives
//
// All ranks of a communicator make its collective calls in the same order. Once one
// fails or is cancelled on any rank, it and the later ones fail on all instead of
// waiting, with an error that names that rank. It is a [*PeerError] if a rank is gone, and
// matches [ErrCanceled] or [ErrMismatch] if that was the cause. After any other cause, such
// as one rank's wrong argument, it matches none of this package's errors: only the call
// that failed first returns the cause.
//
// A blocking collective that begins while another on that communicator is blocking has
// no order: both fail with [ErrInvalid]. One that does not block takes its place in the
// order when it is called, and any number of those may be pending.
//
// The messages of collectives never match the program's own receives.
//
// # Failure
//
// Wrong arguments give [ErrInvalid], though as anywhere a context must not be nil. Errors
// are wrapped, so test for them with [errors.Is] and [errors.As]; their text may change.
//
// A call that needs a rank that has died or closed fails with a [*PeerError]; what
// that rank had fully delivered can still be received. Receives from [AnySource] that
// are pending when a death is learned fail too. Later ones wait for the living.
// A completed send survives its sender's exit without Close: on shared memory always, and
// over TCP up to 8 KiB wherever the kernel allows. Any loss is an error at the receiver.
// To go on as a group, see [Comm.Revoke], [Comm.Agree] and [Comm.Shrink].
package engine

import (
	"context"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/core/errs"
)

// Ordered is every integer and floating-point type.
type Ordered interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64
}

// Number is every type that [Sum] and [Prod] take.
type Number interface {
	Ordered | ~complex64 | ~complex128
}

// Element is every type that messages can be made of. For structs, see [Bytes].
type Element interface{ Number | ~bool }

// The wildcards, and the rank that is nobody. They lie far below zero, so that Rank()-1
// on rank 0 is an error, not a wildcard.
const (
	// AnySource makes a receive or probe accept every sender.
	AnySource = core.AnySource
	// AnyTag makes a receive or probe accept every tag.
	AnyTag = core.AnyTag
	// NoRank makes a send or receive succeed at once, with a Count of 0.
	NoRank = core.NoRank
)

// Errors, for errors.Is.
var (
	// ErrTruncated says that a message was longer than its buffer. The buffer is
	// full, the Status is the message's, and the message is consumed.
	ErrTruncated = errs.ErrTruncated
	// ErrCanceled says that nothing was transferred. It wraps the context's error, if any.
	ErrCanceled = errs.ErrCanceled
	// ErrClosed says that this rank has closed the communicator.
	ErrClosed = errs.ErrClosed
	// ErrInvalid says that an argument is wrong, or that a request has already ended.
	ErrInvalid = errs.ErrInvalid
	// ErrLimit says that a limit has been reached, such as that of memory, of a link's
	// capacity, or of unreceived messages, behind which a receive would wait for ever.
	// Its text says which.
	ErrLimit = errs.ErrLimit
	// ErrMismatch says that a message's length is no multiple of the element size, or that
	// ranks disagree: on a collective's length, on a Plan, on whether to Agree or Shrink,
	// or on what WithCheck checks.
	ErrMismatch = errs.ErrMismatch
	// ErrRevoked says that some rank has called Revoke on the communicator.
	ErrRevoked = errs.ErrRevoked
	// ErrLate says that a message of a planned channel has missed its deadline. The
	// message is consumed, and the channel goes on.
	ErrLate = errs.ErrLate
)

// A PeerError reports that a call needs a rank that is gone. A receive's buffer is
// undefined after it. The error is a *PeerError, with these fields:
//
//	Rank   int   // in the call's communicator
//	Exited bool  // the rank left by Close, and did not die
//	Err    error // what is known of the cause; Unwrap returns it
type PeerError = errs.PeerError

// A Status describes a message.
type Status struct {
	// Source is the sender's rank, and Tag the message's, also after a wildcard.
	Source, Tag int
	// Count is the message's length in elements of the call's type, even if the buffer was shorter.
	Count int
}

// A Comm is a communicator: a group of ranks with a space of messages of its own.
// It is opaque: get one from [Init], [Listener.Accept], [Dial], [Comm.Dup], [Comm.Split] or [Comm.Shrink], and
// pass it by pointer.
type Comm core.Comm

func (c *Comm) core() *core.Comm { return (*core.Comm)(c) }

// Rank returns this process's number in c, from 0; for a nil Comm, [NoRank].
func (c *Comm) Rank() int {
	if c == nil {
		return NoRank
	}
	return c.core().Rank()
}

// Size returns the number of ranks in c; for a nil Comm, 0.
func (c *Comm) Size() int {
	if c == nil {
		return 0
	}
	return c.core().Size()
}

// WorldRank returns the rank in the world of a rank in c, or [NoRank] if c has none such.
func (c *Comm) WorldRank(rank int) int {
	if c == nil {
		return NoRank
	}
	return c.core().WorldRank(rank)
}

// Transport returns how messages reach a rank: "self", "shm", "rdma" or "tcp", or
// "" until it is connected.
func (c *Comm) Transport(rank int) string {
	if c == nil {
		return ""
	}
	return c.core().Transport(rank)
}

// Close fails this rank's pending and later calls on c with [ErrClosed]. It needs no
// matching call on other ranks, to which this one is gone. It may be called again, or
// on a nil Comm.
//
// Closing the world, or a connection, closes every communicator that was made from it. It first hands each completed send to
// its receiver's engine; if ctx ends before that, it drops the rest and says so. An
// [Isend] that has not completed is not waited for, and its message may be lost with no
// error from Close: wait for requests first.
func (c *Comm) Close(ctx context.Context) error {
	if c == nil {
		return nil
	}
	return c.core().Close(ctx)
}

// Stats are a rank's counters since [Init], over all its communicators. Those of a connection are its own,
// except that the counters of transports and those named "connections." cover the whole process.
type Stats struct {
	// Messages counts the sends that have succeeded, by the protocol that ran: "eager", or
	// a rendezvous that WithProtocol names. Collectives' own messages are left out.
	Messages map[string]uint64
	// Moved counts the bytes of rendezvous messages that this rank moved, by how:
	// "mapped", "cross-memory", "rdma", or "relay" through the channel.
	Moved map[string]uint64
	// Devices describes, for people, what each transport in use runs on.
	Devices map[string]string
	// Counters holds what an operator would graph: totals such as "envelopes.received",
	// levels such as "unexpected.bytes", and those of the transports in use, such as
	// "shm.channel_bytes". docs/troubleshooting.md lists them. A name keeps its meaning,
	// and is absent if the engine does not use what it counts.
	Counters map[string]uint64
}

// Stats returns a copy of the rank's counters.
func (c *Comm) Stats() Stats {
	if c == nil {
		return Stats{}
	}
	return Stats(c.core().Stats())
}
