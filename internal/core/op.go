package core

import (
	"time"

	"github.com/tryst/tryst/internal/core/buffer"
	"github.com/tryst/tryst/internal/core/callsite"
	"github.com/tryst/tryst/internal/core/check"
	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/match"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

// Status describes a message; Count is in elements.
type Status struct{ Source, Tag, Count int }

// A Buffer is the bytes of a slice whose elements are 1<<Shift bytes long.
type Buffer struct {
	Bytes []byte
	Shift uint8
}

type opKind uint8

const (
	sendOp opKind = iota
	syncSendOp
	recvOp
	probeOp
	collectiveOp // It is the request of a whole round, and only rounds.Queue holds it.
)

// An op is one send, receive or probe, from its call until its outcome is reported.
//
// While it is pending, exactly one thing holds it: a mailbox (posted, or as a probe), its peer
// (waiting, leaving or filling), a sending, a receiving, or a message as its claimant. Whichever that
// is calls finish (markDone, if there is nothing to clean up), once, and only when no peer or device can touch the buffer any more. Ops are
// reused: release puts back to zero whatever newOp does not set.
type op struct {
	engine     *Engine
	generation uint64 // It tells a Request from those that had this op before.

	box       *mailbox
	peer      *peer // It is nil for AnySource, until the match.
	rank, tag int   // They are as the call gave them.
	buf       []byte
	shift     uint8
	kind      opKind
	blocking  bool
	needed    bool // A WaitAll waits for it, and may not have enlisted with it yet.
	observed  bool

	done    bool
	status  Status
	err     error
	cause   error // It says why the op is being aborted.
	signal  chan struct{}
	history *selector.History // It is nil unless the buffer is long.
	waiters []*sched.Waiter

	// Of the fields that follow posted, a small message touches only the few that are tested or cleared.
	posted  match.Receive[*op]
	queued  list.Node[*op] // It is in peer.waiting, peer.leaving or mailbox.probes.
	ofComm  list.Node[*op] // It is in Comm.sends.
	sending *sending
	sentBy  rendezvous.Protocol // It is Auto unless the send is in peer.leaving.
	site    *callsite.Call
	check   *check.Call

	sum         *collective.Sum // It takes the pieces that are relayed to a receive.
	limit       int             // A receive may grow buf to this many bytes.
	busy        bool            // The call has another long message to move.
	timed       bool            // The program's compute time is being measured,
	stopwatch   time.Duration   // from this start.
	sentRTR     bool            // The receive has sent an RTR.
	relayChosen bool            // useRelay is set.
	useRelay    bool            // The receive asks for a pipelined copy, not a split one.
	since       time.Duration   // Its cooperative transfer began then, if that is being timed,
	relayed     bool            // in this form.
	region      wire.Region     // It is a receive's exposed buffer.
}

func (e *Engine) spareOp() *op {
	o := e.spare.ops.Get()
	if o.engine == nil {
		o.engine, o.posted.Owner, o.queued.Value, o.ofComm.Value = e, o, o, o
	}
	return o
}

func (e *Engine) newOp(kind opKind, box *mailbox, rank, tag int, buf Buffer) *op {
	o := e.spareOp()
	o.kind, o.box, o.rank, o.tag, o.buf, o.shift = kind, box, rank, tag, buf.Bytes, buf.Shift
	return o
}

// release reports the outcome of o, which is done, and recycles it.
func (o *op) release() (Status, error) {
	status, err := o.status, o.err
	if !o.plain() {
		o.attended()
		if o.observed {
			o.observeEnd()
		}
		o.err, o.history, o.cause, o.signal, o.since = nil, nil, nil, nil, 0
	}
	o.limit, o.sum = 0, nil
	o.engine.recycle(o)
	return status, err
}

// plain reports whether o has succeeded, with nothing for release to clean up.
func (o *op) plain() bool {
	return o.err == nil && o.history == nil && o.cause == nil && o.signal == nil && !o.observed
}

func (e *Engine) recycle(o *op) {
	o.generation++
	o.peer, o.buf, o.status, o.blocking, o.needed, o.busy, o.done = nil, nil, Status{}, false, false, false, false
	e.spare.ops.Put(o)
}

// finish gives the buffer back to the program. A nil err keeps an earlier one.
func (o *op) finish(err error) {
	if err != nil {
		o.err = err
	}
	o.ofComm.Remove()
	if o.sentRTR {
		o.sentRTR = false
		o.peer.rtrsOut--
	}
	if o.region.Len != 0 {
		o.peer.unexpose(&o.region)
	}
	o.markDone()
}

func (o *op) markDone() {
	o.done = true
	if len(o.waiters) > 0 || o.signal != nil {
		o.announceDone()
	}
}

func (o *op) announceDone() {
	for i, w := range o.waiters {
		o.engine.sched.Notify(w)
		o.waiters[i] = nil
	}
	o.waiters = o.waiters[:0]
	if o.signal != nil {
		close(o.signal)
		o.engine.sched.Unwatch()
	}
}

// finishSend ends a send that has succeeded.
func (o *op) finishSend(protocol rendezvous.Protocol) {
	o.box.count(protocol)
	o.status = Status{Source: o.box.comm.rank, Tag: o.tag, Count: len(o.buf) >> o.shift}
	o.finish(nil)
}

// describe sets the status of a receive or probe that has found its message.
func (o *op) describe(from *peer, tag, length int) {
	o.status = Status{Source: o.rank, Tag: tag, Count: length >> o.shift}
	if o.peer == nil {
		o.peer = from
		o.status.Source, _ = o.box.comm.rankOf(from.rank)
	}
	if length&(1<<o.shift-1) != 0 && o.err == nil {
		o.err = errs.Ragged(o.status.Source, length, 1<<o.shift)
	}
}

// accept matches a receive with a message, and returns where the bytes that fit belong.
func (o *op) accept(from *peer, tag, length int) []byte {
	o.describe(from, tag, length)
	if len(o.buf) > smallLimit {
		o.box.lastWhole = length <= smallLimit || from.surelyWhole(length)
	}
	if length > len(o.buf) {
		o.overflow(length)
		return o.buf[:min(length, len(o.buf))]
	}
	return o.buf[:length]
}

func (o *op) overflow(length int) {
	if o.limit > len(o.buf) {
		whole := (min(length, o.limit, arena.MachineMemory()) + 1<<o.shift - 1) >> o.shift << o.shift
		o.buf = buffer.Aligned(max(whole, len(o.buf)))
	}
	if length > len(o.buf) {
		o.err = errs.Truncated(o.status.Source, length, len(o.buf), o.err)
	}
}

// fail ends o because its peer is gone, or this rank is.
func (o *op) fail(how *errs.Departure) {
	switch {
	case o.box.comm.job.phase >= closing:
		o.finish(errs.ErrClosed)
	case o.rank == AnySource:
		o.finish(how.Of(o.status.Source))
	default:
		o.finish(how.Of(o.rank))
	}
}

// abort ends o with cause if nothing has been transferred, which it may have to
// ask the peer. Otherwise o goes on and ends as usual.
func (o *op) abort(cause error) {
	if o.done || o.cause != nil {
		return
	}
	o.cause = cause
	switch {
	case o.kind == collectiveOp:
		o.box.comm.rounds.Cancel(o.tag, cause)
	case o.sentBy != rendezvous.Auto:
		// It is on its way. Only shared memory promises enough for that to be worth a wait.
		if !o.peer.traits.Maps {
			o.finishLeaving()
		}
	case o.queued.Listed():
		o.queued.Remove()
		o.finish(cause)
	case o.sending != nil:
		if c := o.box.comm; o.box == &c.collectives {
			// Without this warning the peer would take the next message for this one, and blame a mismatch.
			c.rounds.Break(o.tag, cause)
			c.tell(user{o.peer, c.members[o.rank].context})
		}
		o.sending.retract()
	case o.posted.Pending():
		switch o.box.posted.Cancel(&o.posted) {
		case match.Removed:
			o.finish(cause)
		case match.MustWithdraw:
			o.peer.post(&wire.Control{Kind: wire.Withdraw, Context: o.box.context, Tag: uint32(o.tag)})
		case match.Withdrawing:
		}
	}
}
