package core

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/wire"
)

// A Close that has taken longer than briefClose waits for a peer that is stopped or cut off, and looks less often.
const briefClose = 100 * time.Millisecond

// Close is engine.Comm.Close.
func (c *Comm) Close(ctx context.Context) error {
	if c == c.job.world {
		return c.job.close(ctx, false)
	}
	c.engine.sched.Lock()
	defer c.engine.unlock()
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
		delete(c.job.comms, c.messages.context)
	}
}

// Abandon frees a job whose start-up has failed, and its network.
func (j *Job) Abandon(network Network) error {
	j.sched.Lock()
	j.network = network
	j.unlock()
	return j.close(endedContext(), false)
}

// Crash ends the rank as the death of its process would: without a word to any peer.
func (c *Comm) Crash() { _ = c.job.close(endedContext(), true) }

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

func (j *Job) close(ctx context.Context, crash bool) error {
	j.sched.Lock()
	if j.phase >= closing {
		j.unlock()
		return j.awaitClosed(ctx)
	}
	j.phase, j.closingSince = closing, j.now()
	j.watchClock()
	j.failures.Close()
	defer close(j.closed)
	if l, ok := j.network.(leaver); ok {
		l.Leaving(j.failures.Deaths())
	}
	j.crashed = crash
	if crash {
		for _, p := range j.inOrder {
			p.Down(net.ErrClosed)
		}
	}
	for _, c := range list.ByKey(j.comms) {
		c.shut()
	}
	_ = j.sched.AwaitCondition(ctx, func() bool { return crash || !j.checker.Probing() }) // What an ended ctx costs is reported below.
	j.awaitRevocations(ctx)
	j.phase = parting
	var err error
	if ended := j.sched.AwaitCondition(ctx, func() bool { return j.partWithPeers(false) }); ended != nil {
		if dropped := j.ranksWhere((*peer).owesMessages); len(dropped) > 0 {
			err = fmt.Errorf("%w: dropped what ranks %v had not yet taken: %w", errs.ErrCanceled, dropped, ended)
		}
	}
	// A peer that is copying into our memory must finish first, or be resumed to. The helpers then have
	// no message to wait for, but a new link may arrive while they end.
	_ = j.sched.AwaitCondition(context.Background(), func() bool { return j.partWithPeers(true) && j.collectives == 0 })
	j.phase = stopped
	j.timer.Remove()
	for _, p := range j.inOrder {
		p.window.Close()
	}
	if j.pool == nil {
		j.unlock()
		return errors.Join(err, j.Stop(j.network))
	}
	j.allocated.Close()
	j.unlock()
	return errors.Join(err, j.network.Close())
}

// awaitClosed keeps a second Close from returning, and its process from ending, while
// the first is still handing messages over.
func (j *Job) awaitClosed(ctx context.Context) error {
	j.sched.Machine().Await(j.closed, ctx.Done())
	select {
	case <-j.closed:
		return nil
	default:
		return fmt.Errorf("another Close is still under way: %w", errs.Canceled(ctx.Err()))
	}
}

// partWithPeers ends each link that has carried all that it must, or with force
// every link, and reports whether none is left.
func (j *Job) partWithPeers(force bool) bool {
	for _, p := range j.inOrder {
		if p.up() && !p.farewell && p.rank != j.rank {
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
	j.reap()
	for _, p := range j.inOrder {
		if p.state != gone {
			return false
		}
	}
	return true
}

// handedOver reports whether the peer's engine has, or will get, all that we sent.
func (p *peer) handedOver() bool {
	if p.rank == p.job.rank {
		return true
	}
	// Even a peer that is owed nothing needs the Goodbye: after Hello alone it would report a death.
	return (p.job.failures.Met(p.rank) || p.rtrs.Sent() == 0 && !p.owedRevocation) && p.staged == 0 && p.planned.HandedOver() &&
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

func (j *Job) ranksWhere(test func(*peer) bool) (ranks []int) {
	for _, p := range j.inOrder {
		if test(p) {
			ranks = append(ranks, p.rank)
		}
	}
	slices.Sort(ranks)
	return ranks
}
