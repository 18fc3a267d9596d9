package planned

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/sys/arena"
)

// Plan is engine.Plan.
type Plan struct {
	Src, Dst, Tag, Len, Buffers, Priority int
	Period, Deadline                      time.Duration
	DropOldest                            bool
}

// ChannelStats is engine.ChannelStats.
type ChannelStats struct {
	Messages, Drops, Misses             uint64
	MeanLatency, MaxLatency, ClockError time.Duration
}

var (
	errUncommitted = fmt.Errorf("%w: the channel has not been committed", errs.ErrInvalid)
	errBystander   = fmt.Errorf("%w: this rank is neither end of the channel", errs.ErrInvalid)
	errNotHeld     = fmt.Errorf("%w: Release takes a buffer exactly as the channel's Acquire gave it, once", errs.ErrInvalid)
)

// A Channel is this rank's end of an engine.Channel.
type Channel struct {
	rank    *Rank
	set     *Set
	link    *Link
	level   *level
	sending bool
	barred  error // why this rank may not use it
	ended   error // why the peer takes no further part

	id, peerID   uint32
	size, stride int // of a slot, in bytes
	block        []byte
	slots        []slot
	free         []*slot // at a receiver, only if it picks slots itself
	held         int     // by the program
	lent         *slot   // the last that it got
	seq          uint64  // of the next message to be released, or to arrive
	waiters      []*sched.Waiter

	route
	transit
	outflow
	inflow
	parting

	plan    Plan
	element reflect.Kind
	name    string
	node    list.Node[*Channel]
	stats   ChannelStats
}

type slotState uint8

const (
	vacant  slotState = iota
	inHand            // the program has it
	outward           // released, and not yet sent
	away              // sent, and not yet freed by the receiver
	inward            // arriving, or waiting for Acquire
)

// A slot is one buffer of a channel.
type slot struct {
	bytes    []byte
	state    slotState
	missing  int8 // parts of an inward message: the sender's, and maybe the receiver's
	index    uint16
	seq      uint64
	released time.Duration // by the sender's clock; 0 if the message is not timed
	channel  *Channel
	node     list.Node[*slot] // in a level, or inflow.ready
}

// Declare is engine.NewChannel, for elements of a kind that have 1<<shift bytes. Errors call the channel by name.
func (s *Set) Declare(name string, plan Plan, element reflect.Kind, shift uint8) *Channel {
	s.rank.sched.Lock()
	defer s.rank.host.Unlock()
	ch := &Channel{rank: s.rank, set: s, name: name, plan: plan, element: element, sending: plan.Src == s.comm.Rank(), barred: errUncommitted}
	ch.node.Value, ch.size = ch, min(plan.Len, maxMessage>>shift)<<shift
	if s.halted == nil {
		s.declared = append(s.declared, ch)
	}
	return ch
}

func (ch *Channel) String() string { return ch.name }

// peerRank is the other end's, in the communicator.
func (ch *Channel) peerRank() int {
	if ch.sending {
		return ch.plan.Dst
	}
	return ch.plan.Src
}

// refusal returns why a call fails when ch is barred.
func (ch *Channel) refusal() error { return cmp.Or(ch.set.halted, ch.barred) }

// Acquire is engine.Channel.Acquire.
func (ch *Channel) Acquire(ctx context.Context) (buf []byte, seq uint64, err error) {
	ch.rank.sched.Lock()
	if ch.barred == nil && ch.hasRivals() {
		ch.rank.sched.YieldStream()
	}
	switch {
	case ch.barred != nil || ch.set.halted != nil:
		err = ch.refusal()
	case ctx.Err() != nil:
		err = errs.Canceled(ctx.Err())
	case ch.sending:
		buf, seq, err = ch.acquireEmpty(ctx)
	default:
		buf, seq, err = ch.acquireFull(ctx)
	}
	ch.rank.host.Unlock()
	return buf, seq, err
}

// Release is engine.Channel.Release.
func (ch *Channel) Release(buf []byte) (err error) {
	ch.rank.sched.Lock()
	switch s := ch.takeBack(buf); {
	case ch.barred != nil || ch.set.halted != nil:
		err = ch.refusal()
		ch.settle()
	case s == nil:
		err = errNotHeld
	case !ch.sending:
		ch.recycle(s)
		if ch.ended != nil {
			ch.settle()
		}
	case ch.ended != nil:
		err = ch.ended
		ch.settle()
	case !ch.sendFast(s):
		ch.send(s)
	}
	ch.rank.host.Unlock()
	return err
}

func (ch *Channel) lend(s *slot) []byte {
	s.state, ch.lent = inHand, s
	ch.held++
	return s.bytes
}

// takeBack returns the slot that buf is, if the program has it.
func (ch *Channel) takeBack(buf []byte) *slot {
	s := ch.lent
	if s == nil || arena.Address(buf) != arena.Address(s.bytes) {
		offset := arena.Address(buf) - arena.Address(ch.block)
		if offset >= uintptr(len(ch.block)) || offset%uintptr(ch.stride) != 0 {
			return nil
		}
		s = &ch.slots[offset/uintptr(ch.stride)]
	}
	if s.state != inHand || len(buf) != ch.size {
		return nil
	}
	s.state = vacant
	ch.held--
	if ch.plan.DropOldest {
		ch.wake() // only the number of buffers in hand limits those waiters
	}
	return s
}

func (ch *Channel) popFree() *slot {
	s := ch.free[len(ch.free)-1]
	ch.free = ch.free[:len(ch.free)-1]
	return s
}

// Stats is engine.Channel.Stats.
func (ch *Channel) Stats() ChannelStats {
	ch.rank.sched.Lock()
	defer ch.rank.host.Unlock()
	stats := ch.stats
	if ch.timed > 0 {
		stats.MeanLatency = time.Duration(ch.totalLatency / float64(ch.timed))
	}
	if ch.link != nil && !ch.sending {
		stats.ClockError = ch.link.clock.Uncertainty(ch.rank.sched.Now())
	}
	return stats
}
