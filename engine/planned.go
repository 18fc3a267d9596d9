package engine

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/planned"
)

var errNilChannel = fmt.Errorf("%w: a nil Channel, or one made with a nil Comm", ErrInvalid)

// A Plan describes a one-way channel of messages of one length. Both ends declare the same.
type Plan struct {
	// Src and Dst are two different ranks. With Tag they name the channel among those of
	// one Commit. Tags of channels have nothing to do with those of Send.
	Src, Dst, Tag int
	// Len is the number of elements in every message, 1 at least.
	Len int
	// Buffers, from 1 to 65,000, is how many messages may be between the sender's Acquire
	// and the receiver's Release.
	Buffers int
	// Priority orders the transfers between two ranks: the higher overtakes the lower, even
	// in the middle of a message. Equal ones leave in the order released.
	Priority int
	// Period, unless 0, is the least time between messages that Commit should plan for.
	// Nothing enforces it. Deadline, unless 0, is the longest time from the sender's
	// Release to the receiver's Acquire.
	Period, Deadline time.Duration
	// DropOldest makes a new message displace the oldest that the receiver has not
	// acquired, rather than make the sender wait.
	DropOldest bool
}

// A Channel is one end of a planned channel, after MPI/RT. Its buffers are set aside by
// [Comm.Commit], so a transfer needs no matching, handshake, registration or allocation.
type Channel[T Element] struct{ end *planned.Channel }

// NewChannel declares a channel for c's next [Comm.Commit], which reports whatever is
// wrong with p. Ranks other than its two ends may declare it too, and cannot use it.
func NewChannel[T Element](c *Comm, p Plan) *Channel[T] {
	if c == nil {
		return &Channel[T]{}
	}
	return &Channel[T]{c.core().NewChannel(planned.Plan(p), reflect.TypeFor[T]().Kind(), shift[T]())}
}

// Commit opens the channels that have been declared since the last Commit. It is collective.
//
// It admits all of them or none, with the same error on every rank: [ErrInvalid] for a wrong
// plan, [ErrMismatch] if two ends differ, or [ErrLimit] for too many Buffers, or if memory
// or the links' measured capacity cannot carry them beside the channels that are open. The
// error names the channel. Refused channels are forgotten, and c remains usable.
func (c *Comm) Commit(ctx context.Context) error {
	if c == nil {
		return errs.ErrNilComm
	}
	return c.core().Commit(ctx)
}

// Acquire waits for a buffer, which is the program's until it is released.
//
// The sender gets one to fill, with whatever it held before. The receiver gets the oldest
// message, and its seq, which counts the sender's releases from 0; gaps show drops. For a
// message past its deadline it gets [ErrLate] and seq, but no buffer. After the last
// message of a closed channel it gets [io.EOF].
func (ch *Channel[T]) Acquire(ctx context.Context) (buf []T, seq uint64, err error) {
	if ch == nil || ch.end == nil {
		return nil, 0, errNilChannel
	}
	bytes, seq, err := ch.end.Acquire(ctx)
	if err != nil {
		return nil, seq, err
	}
	return elements[T](bytes), seq, nil
}

// Release takes back a buffer exactly as Acquire gave it, in any order. The sender's is
// sent, and the receiver's is used again. It never waits for the other end.
func (ch *Channel[T]) Release(buf []T) error {
	if ch == nil || ch.end == nil {
		return errNilChannel
	}
	return ch.end.Release(bytesOf(buf))
}

// Close fails this end's pending and later calls with [ErrClosed]. It may be called again.
//
// The sender's Close waits until the receiver's engine has every released message; if ctx
// ends first, it drops the rest and says so. The receiver's discards what it has not
// acquired, and the sender then gets a [*PeerError]. Buffers that the program holds stay
// valid, and keep the channel's memory, until they are released.
func (ch *Channel[T]) Close(ctx context.Context) error {
	if ch == nil || ch.end == nil {
		return nil
	}
	return ch.end.Close(ctx)
}

// ChannelStats are the counters of one end of a channel.
type ChannelStats struct {
	// Messages counts those that the sender has released, or that the receiver has acquired or missed.
	Messages uint64
	// Drops counts, at the receiver, all gaps in seq so far; at the sender, the messages that never left.
	Drops uint64
	// Misses counts the receiver's ErrLate.
	Misses uint64
	// MeanLatency and MaxLatency run from Release to Acquire, and are known to the receiver. If
	// messages are under 256 KiB and there is no Period or Deadline, only a sample is timed.
	MeanLatency, MaxLatency time.Duration
	// ClockError bounds the error that comes from comparing two ranks' clocks; a miss is late
	// by more than that.
	ClockError time.Duration
}

// Stats returns a copy of this end's counters.
func (ch *Channel[T]) Stats() ChannelStats {
	if ch == nil || ch.end == nil {
		return ChannelStats{}
	}
	return ChannelStats(ch.end.Stats())
}
