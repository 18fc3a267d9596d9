// Package rounds puts a communicator's collective calls in order, runs them, and knows from which
// one on they are broken.
//
// The calls are numbered as rounds. Every rank counts alike, so a round's messages have a tag of
// their own, and a failure can spare the earlier rounds that slower ranks are still finishing
// (broken.go). A blocking call runs its algorithm on the caller's goroutine. One that does not block
// runs the same algorithm on a helper of package sched (call.go).
//
// Everything needs the engine's lock, unless it says otherwise.
package rounds

import (
	"context"
	"fmt"
	"math"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/wire"
)

// window is how far a round may run ahead of the oldest pending one. It bounds the goroutines and
// the scratch space. The oldest always runs, on every rank, so the others cannot wait for ever.
const window = 16

// ErrOverlapped is the error of two blocking calls at once.
var ErrOverlapped = fmt.Errorf("%w: two goroutines are in collectives on one communicator, which leaves their order open; "+
	"make the calls in turn, or give each goroutine a communicator from Dup", errs.ErrInvalid)

// A Comm is the communicator as its rounds see it.
type Comm interface {
	Rank() int
	Size() int
	// Link returns what carries the messages of c, in whichever round c is.
	Link(c *Call) collective.Link
	// Halted returns an error if the communicator is closed or revoked.
	Halted() error
	// Silent reports whether other ranks have no use for a Broken notice.
	Silent() bool
	// Spread tells other ranks of a new Queue.Broken.
	Spread()
	// Abort ends the pending messages of the rounds from first to last.
	Abort(first, last uint64, cause error)
	// Unlock flushes, and releases the engine's lock.
	Unlock()
}

// A Queue holds the collective calls of one communicator.
type Queue struct {
	// Broken is the earliest notice sent or received, or nil. The caller may set its Context.
	Broken *wire.Control

	comm       Comm
	sched      *sched.Scheduler
	rank, size int // They are read at the first call, since a new communicator has no members yet.
	shared     *Shared
	last       uint64           // It is the round of the latest call.
	pending    list.List[*Call] // They are in the order of their rounds.
	spare      []*Call
	blocking   Call

	// Calls write to nodes until they have learned them, and so run one at a time until then.
	nodes      collective.Nodes
	concurrent bool
}

// Init prepares the queue of a new communicator, on a rank of the given node.
func (q *Queue) Init(comm Comm, s *sched.Scheduler, shared *Shared, node uint64) {
	q.comm, q.sched, q.shared, q.nodes.Own = comm, s, shared, node
	q.blocking.init(q)
}

// Node names this rank's node. It needs no lock.
func (q *Queue) Node() uint64 { return q.nodes.Own }

// Round returns the latest round whose messages have the tag.
func (q *Queue) Round(tag int) uint64 { return q.last - (q.last-uint64(tag))&math.MaxInt32 }

// Run carries out a blocking call, and takes the lock itself. If invalid is set the call fails with
// it, and like any other failure that breaks the collectives of the other ranks too. The ranks first
// compare their signatures, unless that is nil.
func (q *Queue) Run(ctx context.Context, invalid error, signature *collective.Signature, algorithm func(collective.Group) error) error {
	c := &q.blocking
	q.sched.Lock()
	if c.node.Listed() {
		err := q.overlap()
		q.comm.Unlock()
		return err
	}
	q.enter(ctx, c)
	err := invalid
	if err == nil && q.pending.Len() > 1 {
		c.awaitTurn()
	}
	if err == nil && (c.cause != nil || q.Broken != nil || q.comm.Halted() != nil || ctx.Err() != nil) {
		err = c.Err()
	}
	if err != nil {
		err = q.leave(c, c.round, err)
		q.comm.Unlock()
		return err
	}
	c.started = true
	return c.run(signature, algorithm)
}

// Start is Run for a call that does not block. It returns once the first messages are posted, unless
// the call has to wait for its turn. The lock is free meanwhile.
func (q *Queue) Start(request Request, invalid error, signature *collective.Signature, algorithm func(collective.Group) error) {
	var c *Call
	if last := len(q.spare) - 1; last >= 0 {
		c, q.spare = q.spare[last], q.spare[:last]
	} else {
		c = new(Call)
		c.init(q)
	}
	q.enter(context.Background(), c)
	c.request, c.signature, c.algorithm = request, signature, algorithm
	if c.cause = invalid; c.Err() != nil {
		_ = q.leave(c, c.round, c.Err()) // The request has it.
		return
	}
	if q.mayStart(c) {
		c.start()
		for round := c.round; c.round == round && c.node.Listed() && !c.Posted; {
			q.sched.YieldToHelpers()
		}
	}
}

// NextTag returns the tag that the next call will have.
func (q *Queue) NextTag() int { return int((q.last + 1) & math.MaxInt32) }

func (q *Queue) enter(ctx context.Context, c *Call) {
	if q.last == 0 {
		q.rank, q.size = q.comm.Rank(), q.comm.Size()
	}
	c.Context, c.Tag = ctx, q.NextTag()
	q.last++
	c.round = q.last
	q.pending.Push(&c.node)
}

func (q *Queue) mayStart(c *Call) bool {
	ahead := c.round - q.pending.First().Value.round
	return ahead == 0 || ahead < window && (q.concurrent || q.size <= 2)
}

// leave ends c, whose failure breaks the rounds from breaks on, and returns its outcome.
func (q *Queue) leave(c *Call, breaks uint64, err error) error {
	if c.cause != nil {
		err = c.cause // Other ranks have been told of it, even if it came too late to stop c.
	}
	c.end(err)
	if err != nil {
		q.breakFrom(breaks, err)
		q.stop()
	} else if q.pending.Len() > 0 {
		q.admit()
	}
	return err
}

// admit starts the calls whose turn has come.
func (q *Queue) admit() {
	for n := q.pending.First(); n != nil && q.mayStart(n.Value); n = n.Next() {
		if !n.Value.started {
			n.Value.start()
		}
	}
}

// overlap fails the blocking call because another has begun, and returns the error of the other.
// Other ranks may have made the two in either order, so neither result could be trusted.
func (q *Queue) overlap() error {
	if err := q.comm.Halted(); err != nil {
		return err
	}
	q.Cancel(q.blocking.Tag, ErrOverlapped)
	return ErrOverlapped
}
