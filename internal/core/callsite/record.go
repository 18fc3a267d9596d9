package callsite

import (
	"cmp"
	"iter"
	"time"

	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

// Records reports whether the rank records a trace. A nil Table does not.
func (t *Table) Records() bool { return t != nil && t.recorder != nil }

// Numbered gives the number of the call's envelope, by which its two ends are paired.
func (c *Call) Numbered(number uint64) {
	if c != nil {
		c.message.Number = number
	}
}

// Ran names the rendezvous that has carried the call's message.
func (c *Call) Ran(protocol rendezvous.Protocol) {
	if c != nil {
		c.message.Protocol = protocol
	}
}

// Posted says when a call that does not block has returned.
func (c *Call) Posted(now time.Duration) { c.message.Posted = now }

// PairWith says that c is the send of a Sendrecv.
func (c *Call) PairWith(receive *Call) {
	if c != nil {
		c.otherHalf = receive
	}
}

// BeginWait says that the program has come for the call's request.
func (c *Call) BeginWait(now time.Duration, pending bool) {
	c.message.Wait, c.awaited = cmp.Or(c.message.Wait, now), pending
}

// EndWait divides the time of a wait evenly among the calls that were pending when it began.
func EndWait(calls iter.Seq[*Call], took time.Duration) {
	var awaited time.Duration
	for c := range calls {
		if c.awaited {
			awaited++
		}
	}
	for c := range calls {
		if c.awaited {
			c.message.Waited += took / awaited
		}
	}
}

// Tested tells of a Test. Only the one that finds the request done counts as waiting.
func (c *Call) Tested(done bool, start, end time.Duration) {
	if c != nil && done {
		c.message.Wait, c.message.Waited = cmp.Or(c.message.Wait, start), c.message.Waited+end-start
	}
}

// record adds a call that has succeeded to the trace.
func (t *Table) record(c *Call, outcome *Outcome) {
	m := &c.message
	m.Peer, m.Size, m.Shared, m.End = outcome.Peer, outcome.Size, outcome.Shared, t.now()
	switch {
	case outcome.Blocking:
		m.Posted, m.Wait = m.Start, m.Start
		m.Waited += m.End - m.Start
	case m.Wait == 0:
		m.Wait = m.End
	}
	// The halves of a Sendrecv share its time, but an eager send has not held it up.
	if c.otherHalf != nil {
		m.Waited /= 2
		if m.Protocol == rendezvous.Eager {
			m.Waited = 0
		}
		c.otherHalf.message.Waited = -m.Waited
	}
	t.recorder.Add(m)
}

// RecordCollective adds a collective call to the trace.
func (t *Table) RecordCollective(from Stack, took time.Duration) {
	index, known := t.collectives[from]
	if !known {
		index = t.recorder.Site(from.Site())
		t.collectives[from] = index
	}
	t.recorder.AddCollective(index, took)
}

// Fill copies what has been recorded to r.
func (t *Table) Fill(r *trace.Rank) { t.recorder.Fill(r) }
