package rounds

import (
	"cmp"
	"context"
	"errors"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/list"
)

var errPanicked = errors.New("an op panicked")

// A Request is how the program knows a call that does not block.
type Request interface {
	// Finish gives the buffers back to the program.
	Finish(err error)
	sched.Request
}

// A Call is this rank's part in one round. It is used again for later ones.
type Call struct {
	// Context ends a blocking call.
	Context context.Context
	// Tag is that of the round's messages.
	Tag int
	// Posted is set by the Link once it has started some.
	Posted bool

	queue   *Queue
	node    list.Node[*Call] // It is in Queue.pending.
	round   uint64
	started bool
	cause   error         // It says why this rank gives the call up.
	turn    *sched.Waiter // A blocking call waits with it to start.

	link         collective.Link
	state        collective.Call
	heap, mapped []byte // They are scratch space.

	// These are set for a call that does not block.
	request   Request
	signature *collective.Signature
	algorithm func(collective.Group) error
}

func (c *Call) init(q *Queue) {
	c.queue, c.node.Value = q, c
	c.link = q.comm.Link(c)
}

// Request returns nil for a blocking call.
func (c *Call) Request() Request { return c.request }

// Err returns why the call may start no more messages, if that is so.
func (c *Call) Err() error {
	if c.cause != nil {
		return c.cause
	}
	if err := c.queue.barred(c.round); err != nil {
		return err
	}
	if err := c.Context.Err(); err != nil {
		return errs.Canceled(err)
	}
	return nil
}

// awaitTurn returns once a blocking call may start, or has an Err.
func (c *Call) awaitTurn() {
	if q := c.queue; !q.mayStart(c) && c.Err() == nil {
		w := q.sched.NewWaiter(1)
		c.turn = w
		_ = q.sched.Await(c.Context, w) // Err has it.
		c.turn = nil
		q.sched.Release(w)
	}
}

// start lets a call go on that has not begun its algorithm.
func (c *Call) start() {
	q := c.queue
	c.started = true
	switch {
	case c.request != nil:
		q.sched.Help(func() { _ = c.run(c.signature, c.algorithm) }) // The request has the error.
	case c.turn != nil:
		q.sched.Notify(c.turn)
	}
}

// run releases the lock, carries out the algorithm, and ends the call.
func (c *Call) run(signature *collective.Signature, algorithm func(collective.Group) error) (err error) {
	q := c.queue
	q.sched.Unlock() // The algorithm's first step flushes.
	breaks, err := c.round, errPanicked
	defer func() {
		c.state.End()
		q.sched.Lock()
		q.concurrent = q.nodes.Known()
		err = q.leave(c, breaks, err)
		q.comm.Unlock()
	}()
	g := c.state.Begin(c.link, q.rank, q.size, &q.nodes)
	if signature != nil {
		disagreement, err := collective.Compare(g, *signature)
		if disagreement != nil {
			breaks++ // Every rank is about to learn the same, which says more than a notice could.
		}
		if err := cmp.Or(err, disagreement); err != nil {
			return err
		}
	}
	return algorithm(g)
}

// end takes the call out of its queue, ready for another round.
func (c *Call) end(err error) {
	q := c.queue
	c.node.Remove()
	c.Context, c.Posted, c.started, c.cause = nil, false, false, nil
	if c.mapped != nil {
		q.shared.put(c.mapped)
		c.mapped = nil
	}
	if c.request == nil {
		return
	}
	c.request.Finish(err)
	c.request, c.signature, c.algorithm = nil, nil, nil
	if len(q.spare) < window {
		q.spare = append(q.spare, c)
	}
}
