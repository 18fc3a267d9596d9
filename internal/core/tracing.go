package core

import (
	"cmp"
	"reflect"
	"runtime"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/internal/wire"
)

// noNote stands for a peer's note in a rank that records, so that matching reports to op.matched.
var noNote = new(note)

// traces reports whether the rank records a trace. A rank that watches nothing reads no further field.
func (e *Engine) traces() bool { return e.watchFrom == 0 && e.tuner != nil && e.tuner.recorder != nil }

// matched tells a receive of its message's number and note.
func (o *op) matched(number uint64, n *note) {
	if o.site == nil {
		return // a collective's, and the note is then that of some earlier message
	}
	if o.site.message.Number = number; n != noNote {
		o.compare(n)
	}
}

// ran notes the rendezvous that has carried o's message. A transfer may have no op.
func (o *op) ran(protocol wire.Protocol) {
	if o != nil && o.site != nil {
		o.site.message.Protocol = protocol
	}
}

// watched reports whether r is a live request of the program's, rather than a collective's.
func (r Request) watched() bool { return r.op != nil && !r.ended() && r.op.site != nil }

// beginWait notes that the program has come for requests, and returns the time.
func (e *Engine) beginWait(requests []Request) time.Duration {
	now := e.now()
	for _, r := range requests {
		if r.watched() {
			s := r.op.site
			s.message.Wait, s.awaited = cmp.Or(s.message.Wait, now), r.pending()
		}
	}
	return now
}

// shareWait divides the time since start evenly among the requests that were pending then.
func (e *Engine) shareWait(requests []Request, start time.Duration) {
	awaited := func(r Request) bool { return r.watched() && r.op.site.awaited }
	took, count := e.now()-start, time.Duration(0)
	for _, r := range requests {
		if awaited(r) {
			count++
		}
	}
	for _, r := range requests {
		if awaited(r) {
			r.op.site.message.Waited += took / count
		}
	}
}

// testRecorded is the progress of Test in a rank that records. Only the Test that succeeds counts as waiting.
func (r Request) testRecorded() {
	e, m := r.op.engine, &r.op.site.message
	start := e.now()
	if e.Progress(); r.op.done {
		m.Wait, m.Waited = cmp.Or(m.Wait, start), m.Waited+e.now()-start
	}
}

// trace adds an op that has succeeded to the trace.
func (t *tuner) trace(o *op) {
	m := &o.site.message
	m.Peer, m.Size, m.Shared, m.End = o.peer.rank, o.status.Count<<o.shift, o.engine.shared(o.buf), o.engine.now()
	switch {
	case o.blocking:
		m.Posted, m.Wait = m.Start, m.Start
		m.Waited += m.End - m.Start
	case m.Wait == 0:
		m.Wait = m.End
	}
	// The halves of a Sendrecv share its time, but an eager send has not held it up.
	if other := o.site.otherHalf; other != nil {
		if m.Waited /= 2; m.Protocol == wire.Eager {
			m.Waited = 0
		}
		other.message.Waited = -m.Waited
	}
	t.recorder.Add(m)
}

// A callStack reaches from Comm.Collective to the program, even by way of Dup and both Splits.
type callStack [5]uintptr

// recordCollective adds a call that began at start to the trace. Comm.Collective defers it.
func (e *Engine) recordCollective(start time.Duration) {
	took := e.now() - start
	var stack callStack
	runtime.Callers(2, stack[:])
	e.sched.Lock()
	defer e.unlock()
	t := e.tuner
	index, known := t.collectives[stack]
	if !known {
		index = t.recorder.Site(stack.site())
		t.collectives[stack] = index
	}
	t.recorder.AddCollective(index, took)
}

// site returns the program's frame, and names the call after the function that it called.
func (s callStack) site() trace.Site {
	own := reflect.TypeFor[Comm]().PkgPath()
	public := strings.TrimSuffix(own, "internal/core") + "engine"
	frames, call := runtime.CallersFrames(s[:]), ""
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, own+".") && !strings.HasPrefix(frame.Function, public+".") {
			return trace.Site{Call: call, Function: frame.Function, File: shortFile(frame.File), Line: frame.Line}
		}
		call = strings.TrimSuffix(frame.Function, "[...]")
		call = call[strings.LastIndexByte(call, '.')+1:]
	}
}

// Trace fills in what a rank that records knows of itself.
func (e *Engine) Trace(t *trace.Rank) {
	e.sched.Lock()
	e.tuner.recorder.Fill(t)
	t.Rank, t.Size, t.Start, t.End, t.Closed = e.rank, e.size, 0, e.now(), e.stopped && !e.crashed
	t.Steered = e.forced != wire.Auto || e.tuner.followed > 0
	for _, p := range e.named {
		if p.via != "" && len(t.Links) < trace.MaxLinks {
			l := trace.Link{
				Peer: p.rank, Transport: p.via, Latency: p.traits.Latency, Setup: p.traits.Setup, EagerLimit: p.traits.EagerLimit,
				Maps: p.traits.Maps, Offloaded: p.traits.Offloaded, Pipelined: p.traits.Pipelined,
			}
			l.MoveRate, l.CopyRate, l.RelayRate = p.costs.Rates()
			t.Links = append(t.Links, l)
		}
	}
	offset, uncertainty := e.jobTime(t.End)
	t.Offset, t.ClockError = offset-e.clock.epoch, uncertainty
	e.unlock()
	t.Shift(offset)
}
