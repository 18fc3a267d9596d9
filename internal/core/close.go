package core

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/tryst/tryst/internal/core/buffer"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/wire"
)

// Close is engine.Comm.Close.
func (c *Comm) Close(ctx context.Context) error {
	e := c.engine
	if c == e.world {
		return e.close(ctx, false)
	}
	e.sched.Lock()
	defer e.unlock()
	if !c.closed {
		c.shut()
		for _, u := range list.ByKey(c.users) {
			u.peer.post(&wire.Control{Kind: wire.Leave, Context: u.context})
		}
	}
	return nil
}

// shut aborts c's pending calls, and gives back the messages that nobody will receive.
func (c *Comm) shut() {
	c.closed, c.halted = true, true
	c.agreements.Abandon(true)
	c.channels.Halt(c.messages.barred())
	for _, o := range c.pending() {
		o.abort(errs.ErrClosed)
	}
	for _, m := range c.collectives.unexpected.AppendTo(c.messages.unexpected.AppendTo(nil)) {
		m.giveBack(wire.Refused)
	}
	c.forgetIfClosed()
}

// forgetIfClosed drops a closed communicator once no receive of its can still match, and its
// revocation is in other hands.
func (c *Comm) forgetIfClosed() {
	if c.closed && c.messages.posted.Len() == 0 && c.collectives.posted.Len() == 0 && !c.isRevoking() {
		delete(c.engine.comms, c.messages.context)
	}
}

// Abandon frees an engine whose start-up has failed, and its network.
func (e *Engine) Abandon(network Network) error {
	e.sched.Lock()
	e.network = network
	e.unlock()
	return e.close(endedContext(), false)
}

// Crash ends the rank as the death of its process would: without a word to any peer.
func (c *Comm) Crash() { _ = c.engine.close(endedContext(), true) }

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// A leaver is a Network that wants to know of Close before any peer does.
type leaver interface {
	// Leaving gets the deaths known so far, oldest first. The lock is held.
	Leaving(dead []int)
}

func (e *Engine) close(ctx context.Context, crash bool) error {
	e.sched.Lock()
	if e.phase >= closing {
		e.unlock()
		return e.awaitClosed(ctx)
	}
	e.phase, e.spare.rounds.Memory = closing, nil
	e.failures.Close()
	defer close(e.closed)
	if l, ok := e.network.(leaver); ok {
		l.Leaving(e.failures.Deaths())
	}
	e.crashed = crash
	if crash {
		for _, p := range e.named {
			p.Down(net.ErrClosed)
		}
	}
	for _, c := range list.ByKey(e.comms) {
		c.shut()
	}
	_ = e.sched.AwaitCondition(ctx, func() bool { return crash || !e.checker.Probing() }) // What an ended ctx costs is reported below.
	e.awaitRevocations(ctx)
	e.phase = parting
	var err error
	if ended := e.sched.AwaitCondition(ctx, func() bool { return e.partWithPeers(false) }); ended != nil {
		if dropped := e.ranksWhere((*peer).owesMessages); len(dropped) > 0 {
			err = fmt.Errorf("%w: dropped what ranks %v had not yet taken: %w", errs.ErrCanceled, dropped, ended)
		}
	}
	// A peer that is copying into our memory must finish first, or be resumed to. The helpers then have
	// no message to wait for, but a new link may arrive while they end.
	_ = e.sched.AwaitCondition(context.Background(), func() bool { return e.partWithPeers(true) && e.spare.rounds.Idle() })
	e.phase, e.sources, e.reader = stopped, nil, nil
	e.spare.buffers = buffer.Pool{}
	e.sched.Stop()
	e.unlock()

	err = errors.Join(err, e.network.Close())
	e.sched.Lock()
	defer e.unlock()
	return errors.Join(err, e.sched.Machine().Close(), e.memory.Close())
}

// awaitClosed keeps a second Close from returning, and its process from ending, while
// the first is still handing messages over.
func (e *Engine) awaitClosed(ctx context.Context) error {
	e.sched.Machine().Await(e.closed, ctx.Done())
	select {
	case <-e.closed:
		return nil
	default:
		return fmt.Errorf("another Close is still under way: %w", errs.Canceled(ctx.Err()))
	}
}

// partWithPeers ends each link that has carried all that it must, or with force
// every link, and reports whether none is left.
func (e *Engine) partWithPeers(force bool) bool {
	for _, p := range e.named {
		if p.up() && !p.farewell && p.rank != e.rank {
			p.farewell = true
			p.post(&wire.Control{Kind: wire.Goodbye})
			p.flush()
		}
		switch {
		case p.state == gone || p.state == fencing:
		case p.up() && (force || p.handedOver()):
			p.Down(net.ErrClosed)
		case !p.up() && (force || !p.owesMessages()):
			p.depart(saidGoodbye)
		}
	}
	e.reap()
	for _, p := range e.named {
		if p.state != gone {
			return false
		}
	}
	return true
}

// handedOver reports whether the peer's engine has, or will get, all that we sent.
func (p *peer) handedOver() bool {
	if p.rank == p.engine.rank {
		return true
	}
	// Even a peer that is owed nothing needs the Goodbye: after Hello alone it would report a death.
	return (p.engine.failures.Met(p.rank) || p.rtrs.Sent() == 0 && !p.owedRevocation) && p.staged == 0 && p.planned.HandedOver() &&
		p.backlog.Empty() && p.link.Drained()
}

// owesMessages reports whether giving up on p now could lose a completed send.
func (p *peer) owesMessages() bool {
	// Credit proves nothing here: it comes back at the match, before a long message's bytes have moved.
	if p.departure != nil || p.state == fencing || p.rtrs.Sent() == 0 && !p.owedRevocation {
		return false
	}
	return !p.up() || !p.handedOver()
}

func (e *Engine) ranksWhere(test func(*peer) bool) (ranks []int) {
	for _, p := range e.named {
		if test(p) {
			ranks = append(ranks, p.rank)
		}
	}
	slices.Sort(ranks)
	return ranks
}
