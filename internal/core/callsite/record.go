package callsite

import (
	"cmp"
	"time"

	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

// A program that polls or probes is waiting, and the log must not show that as work.
const (
	// Polls that follow each other within pollToPoll are one wait.
	pollToPoll = 5 * time.Microsecond
	// A receive that follows probes within probeToReceive, which leaves time to make a buffer, began with them.
	probeToReceive = 50 * time.Microsecond
)

type span struct{ from, to time.Duration }

// extend adds a poll to s, or starts anew from it if the program has done other things since the last.
func (s *span) extend(from, to time.Duration) {
	if s.to == 0 || from-s.to > pollToPoll {
		s.from = from
	}
	s.to = to
}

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

// Wait calls wait, which is a wait for count requests, and divides its time evenly among the messages
// that were pending. If only collectives were, the wait counts as one itself. Request returns the Call of
// one of them, which may be nil, and whether it is pending.
func (t *Table) Wait(count int, request func(i int) (c *Call, pending bool), wait func()) {
	start, messages, collectives := t.now(), 0, 0
	for i := range count {
		c, pending := request(i)
		if c == nil {
			continue
		}
		c.message.Wait, c.awaited = cmp.Or(c.message.Wait, start), pending && !c.collective
		if c.awaited {
			messages++
		} else if pending {
			collectives++
		}
	}
	wait()
	end := t.now()
	for i := range count {
		c, pending := request(i)
		if c != nil && c.awaited {
			c.message.Waited += (end - start) / time.Duration(max(messages, 1))
		}
		if c != nil && !pending && c.waited.to == 0 {
			c.waited = span{start, end}
		}
	}
	if collectives > 0 && messages == 0 {
		t.recorder.AddCollective(t.collectiveSite(Here()), end-start)
	}
}

// Tested tells of a Test. In the totals, only the one that finds the request done counts as waiting.
func (c *Call) Tested(done bool, start, end time.Duration) {
	if c == nil {
		return
	}
	c.polled.extend(start, end)
	if done {
		c.message.Wait, c.message.Waited, c.waited = cmp.Or(c.message.Wait, start), c.message.Waited+end-start, c.polled
	}
}

// BeginProbe notes a Probe or Iprobe, and reports false if the rank records no trace.
func (t *Table) BeginProbe() (*Call, bool) {
	if !t.Records() {
		return nil, false
	}
	c := t.spare.Get()
	c.probe, c.message.Start = true, t.now()
	return c, true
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
	if m.Sends {
		t.log(c, trace.Sends)
	} else {
		t.log(c, trace.Receives)
	}
}

// log adds a call that has ended to the log.
func (t *Table) log(c *Call, kind trace.Kind) {
	m := &c.message
	o := trace.Operation{
		Kind: kind, Protocol: m.Protocol, Shared: m.Shared, Site: m.Site, Peer: m.Peer, Number: m.Number, Size: m.Size,
		Start: m.Start, Posted: m.Posted, Wait: cmp.Or(c.waited.from, m.End), End: cmp.Or(c.waited.to, m.End),
	}
	if c.otherHalf != nil {
		o.Start = c.otherHalf.message.Start // The halves of a Sendrecv are one call.
	}
	if m.Posted == m.Start {
		o.Start = cmp.Or(c.probed.from, o.Start)
		o.Posted, o.Wait = o.Start, o.Start
	}
	t.recorder.Log(&o)
}

func (t *Table) collectiveSite(from Stack) int {
	index, known := t.collectives[from]
	if !known {
		index = t.recorder.Site(from.Site())
		t.collectives[from] = index
	}
	return index
}

// BeginCollective notes a collective call. All of its ranks give the same three numbers: the world rank of the
// communicator's first member, the context by which that one knows it, and the tag of the call.
func (t *Table) BeginCollective(from Stack, first int, context uint32, tag int) *Call {
	c := t.spare.Get()
	c.collective = true
	c.message = trace.Message{Site: t.collectiveSite(from), Peer: first, Number: uint64(context)<<32 | uint64(tag), Size: t.stepped, Start: t.now()}
	return c
}

// Stepped tells of a message inside a collective. A nil Table ignores it. Short ones are left out, since
// most of those pass the table by.
func (t *Table) Stepped(size int) {
	if t != nil && size > selector.SmallLimit {
		t.stepped += size
	}
}

// LeaveCollective notes that the call returns. One that does not block lives on until End.
func (t *Table) LeaveCollective(c *Call, blocking bool) {
	m, now := &c.message, t.now()
	t.recorder.AddCollective(m.Site, now-m.Start)
	if !blocking {
		m.Posted, m.Size = now, 0
		return
	}
	m.Posted, m.Size = m.Start, t.stepped-m.Size
	t.End(c, nil)
}

// Fill copies what has been recorded to r.
func (t *Table) Fill(r *trace.Rank) { t.recorder.Fill(r) }
