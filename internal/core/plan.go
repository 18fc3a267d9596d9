package core

// A planned channel is a block of slots at each end, which Commit lays out (plan_commit.go).
// A message goes from plan_send.go, in the order that plan_link.go gives to all channels
// with one peer, through plan_dispatch.go to plan_recv.go. Calls block in plan_wait.go,
// and the ends part in plan_close.go.
//
// As a rule slot i of the sender is copied to slot i of the receiver, and is free again
// once the receiver has released it. With DropOldest a sender's slot is free as soon as
// it has been copied, so that the sender never depends on the receiver.

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/wire"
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

// planState is what a rank keeps for all of its planned channels.
type planState struct {
	sends  int // queued, to all peers
	bytes  int // in blocks
	lastID uint32
	head   [wire.ParcelSize]byte // scratch space
}

// plans is what a communicator keeps.
type plans struct {
	declared []*Channel          // since the last Commit
	channels list.List[*Channel] // from Commit until their memory is freed
}

// A Channel is this rank's end of an engine.Channel.
type Channel struct {
	engine  *Engine
	link    *planLink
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
	comm    *Comm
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

// NewChannel is engine.NewChannel, for elements of a kind and size.
func (c *Comm) NewChannel(plan Plan, element reflect.Kind, shift uint8) *Channel {
	e := c.engine
	e.sched.Lock()
	defer e.unlock()
	ch := &Channel{engine: e, comm: c, plan: plan, element: element, sending: plan.Src == c.rank, barred: errUncommitted}
	ch.node.Value, ch.size = ch, min(plan.Len, maxMessage>>shift)<<shift
	if !c.halted {
		c.declared = append(c.declared, ch)
	}
	return ch
}

func (ch *Channel) String() string {
	return fmt.Sprintf("the channel from rank %s to rank %s with tag %s", spell(ch.plan.Src), spell(ch.plan.Dst), spell(ch.plan.Tag))
}

// peerRank is the other end's, in the communicator.
func (ch *Channel) peerRank() int {
	if ch.sending {
		return ch.plan.Dst
	}
	return ch.plan.Src
}

// refusal returns why a call fails when ch is barred.
func (ch *Channel) refusal() error {
	if err := ch.comm.messages.barred(); err != nil {
		return err
	}
	return ch.barred
}

// Acquire is engine.Channel.Acquire.
func (ch *Channel) Acquire(ctx context.Context) (buf []byte, seq uint64, err error) {
	if ch.engine.sched.Lock(); ch.barred == nil && ch.hasRivals() {
		ch.engine.sched.YieldStream()
	}
	switch {
	case ch.barred != nil || ch.comm.halted:
		err = ch.refusal()
	case ctx.Err() != nil:
		err = errs.Canceled(ctx.Err())
	case ch.sending:
		buf, seq, err = ch.acquireEmpty(ctx)
	default:
		buf, seq, err = ch.acquireFull(ctx)
	}
	ch.engine.unlock()
	return buf, seq, err
}

// Release is engine.Channel.Release.
func (ch *Channel) Release(buf []byte) (err error) {
	ch.engine.sched.Lock()
	switch s := ch.takeBack(buf); {
	case ch.barred != nil || ch.comm.halted:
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
	ch.engine.unlock()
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
	if ch.held--; ch.plan.DropOldest {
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
	ch.engine.sched.Lock()
	defer ch.engine.unlock()
	stats := ch.stats
	if ch.timed > 0 {
		stats.MeanLatency = time.Duration(ch.totalLatency / float64(ch.timed))
	}
	if ch.link != nil && !ch.sending {
		stats.ClockError = ch.link.clock.Uncertainty(ch.engine.now())
	}
	return stats
}
