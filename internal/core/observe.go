package core

import (
	"context"
	"errors"
	"math"
	"reflect"
	"time"

	"github.com/tryst/tryst/internal/core/callsite"
	"github.com/tryst/tryst/internal/core/check"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// This file joins ops to packages check and callsite. In an ordinary run no call is observed.

// A Caller says from where, and with which elements, the program makes a call. The zero Caller is
// that of a call that is not observed.
type Caller struct {
	PC      uintptr // It is as from runtime.Callers.
	Element reflect.Kind
}

var errCheckDiffers = errors.New("TRYST_CHECK is on in only one of the two processes, and must be the same in all")

func (j *Job) startObservers(config Config) {
	j.observedFrom = math.MaxInt
	if config.Record || len(config.Profile) > 0 {
		j.sites = callsite.New(j.rank, config.Record, config.Profile, j.now)
		j.observedFrom = j.sites.Shortest()
	}
	if config.Check {
		j.checker, j.observedFrom = check.New(j.rank, config.Size, port{j}, j.log), 0
		j.watchClock()
	}
}

// Observes reports whether a call with a buffer of size bytes needs a Caller.
func (c *Comm) Observes(size int) bool { return c != nil && size >= c.job.observedFrom }

// helloFlags are the settings that two ranks must share.
func (j *Job) helloFlags() wire.Flags {
	if j.checker != nil {
		return wire.Checking
	}
	return 0
}

// observe tells the observers of an op that is about to start, for the function name.
func (o *op) observe(name string, from Caller) {
	e := o.box.comm.job
	if e.checker != nil {
		o.check = e.checker.Begin(from.Element, callsite.Here().Line())
		if dst := o.box.comm.WorldRank(o.rank); dst != NoRank && (name == "Send" || name == "Ssend") {
			e.checker.Blocks(o.check, dst)
		}
	}
	if e.sites != nil {
		o.site = e.sites.Begin(name, from.PC, o.side(), len(o.buf), e.forced != rendezvous.Auto)
	}
	o.observed = true
}

// observeEnvelope precedes each attempt to send o's envelope.
func (o *op) observeEnvelope() {
	p := o.peer
	o.site.Numbered(p.rtrs.Sent() + 1)
	if o.check != nil {
		if head, body, first := o.check.Describe(len(o.buf)); first {
			p.send(p.pieceHead(head), body)
		}
	}
}

// observeMatch tells of the message that a receive has matched.
func (o *op) observeMatch(from *peer, number uint64, info *check.SendInfo) {
	o.site.Numbered(number)
	if o.check != nil {
		src, _ := o.box.comm.rankOf(from.rank)
		o.err = o.box.comm.job.checker.Compare(info, o.check, src, o.box.comm.rank)
	}
}

// observeEnd tells of an op whose outcome is being reported.
func (o *op) observeEnd() {
	e, size := o.engine, o.status.Count<<o.shift
	if o.check != nil {
		o.check.End()
	}
	switch {
	case o.site == nil:
	case !o.done || o.err != nil || o.rank == NoRank:
		e.sites.End(o.site, nil)
	default:
		e.sites.End(o.site, &callsite.Outcome{
			Peer: o.peer.rank, Size: size, Blocking: o.blocking, AnySource: o.rank == AnySource,
			Shared: e.shared(o.buf), AlwaysEager: o.peer.costs.AlwaysEager(size),
		})
	}
	o.observed, o.check, o.site = false, nil, nil
}

// recordWait calls wait, and adds its time to the trace of the requests.
func (e *Engine) recordWait(requests []Request, wait func()) {
	e.sites.Wait(len(requests), func(i int) (*callsite.Call, bool) {
		if r := requests[i]; r.op != nil && !r.ended() {
			return r.op.site, r.pending()
		}
		return nil, false
	}, wait)
}

// beginCollective tells the trace of a collective call, and leaveCollective that the call returns.
func (c *Comm) beginCollective() *callsite.Call {
	from := callsite.Here()
	c.engine.sched.Lock()
	defer c.engine.unlock()
	return c.engine.sites.BeginCollective(from, int(c.members[0].world), c.members[0].context, c.rounds.NextTag())
}

func (e *Engine) leaveCollective(call *callsite.Call, blocking bool) {
	e.sched.Lock()
	defer e.unlock()
	e.sites.LeaveCollective(call, blocking)
}

// AlignClock reads the job's clock. If ctx ends first, that goes on unwaited for, and the trace says so.
func (j *Job) AlignClock(ctx context.Context) {
	j.sched.Lock()
	defer j.unlock()
	j.clocks.Align()
	_ = j.sched.AwaitCondition(ctx, func() bool { return j.clocks.Aligned() || j.peer(j.clocks.Parent()).departure != nil })
}

// Trace fills in what a rank that records knows of itself.
func (j *Job) Trace(t *trace.Rank) {
	j.sched.Lock()
	j.sites.Fill(t)
	t.Rank, t.Size, t.Start, t.End, t.Closed = j.rank, j.world.Size(), 0, j.now(), j.phase == stopped && !j.crashed
	t.Steered = j.forced != rendezvous.Auto || j.sites.Followed > 0
	for _, p := range j.inOrder {
		if p.via != "" && len(t.Links) < trace.MaxLinks {
			l := trace.Link{
				Peer: p.rank, Transport: p.via, Latency: p.traits.Latency, Setup: p.traits.Setup, EagerLimit: p.traits.EagerLimit,
				Maps: p.traits.Maps, Offloaded: p.traits.Offloaded, Pipelined: p.traits.Pipelined,
			}
			costs := p.costs.Link()
			l.MoveRate, l.CopyRate, l.RelayRate = costs.MoveRate, costs.CopyRate, costs.RelayRate
			t.Links = append(t.Links, l)
		}
	}
	var offset time.Duration
	offset, t.Offset, t.ClockError = j.clocks.JobTime(t.End)
	j.unlock()
	t.Shift(offset)
}
