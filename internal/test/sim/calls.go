package sim

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/core/errs"
)

// These are the calls of a program. Each enters the history, and checks what can be
// checked at once: the bytes, the status, and that the buffer is given back.

// A half is what a program asks of one send, receive or probe.
type half struct {
	group     *group
	peer, tag int
	size      int
	shift     uint8
	shared    bool
}

// A pending call has its buffer.
type pending struct {
	*call
	buffer    *buffer
	request   core.Request
	withdrawn bool // cancelling it took a WITHDRAW
}

func (r *rank) begin(name string, kind callKind, h half) *pending {
	c := &call{
		name: name, number: len(r.calls), kind: kind, rank: r.id, group: h.group, peer: h.peer, tag: h.tag,
		size: h.size, shift: h.shift, began: r.tick(), canceled: never, ended: never,
	}
	if c.sends() {
		r.ranks[c.peer].distinguish(c)
	}
	p := &pending{call: c, buffer: r.process.lend(c.size, !c.sends(), h.shared)}
	if c.sends() {
		r.ranks[c.peer].compose(p.buffer.bytes, len(r.ranks[c.peer].inbound)-1)
	}
	r.calls = append(r.calls, c)
	r.note("%v begins", c)
	return p
}

// widestElement is the unit in which the messages to a rank differ in length.
const widestElement = 8

// distinguish lengthens a message to r until a count of any element type identifies it.
func (r *rank) distinguish(m *call) {
	for r.byCount(m.size/widestElement, 3) != nil {
		m.size += widestElement
	}
	r.inbound = append(r.inbound, m)
}

func (r *rank) byCount(count int, shift uint8) *call {
	for _, m := range r.inbound {
		if m.size>>shift == count {
			return m
		}
	}
	return nil
}

func (r *rank) text(index, length int) []byte { return noise[(r.id*256+index)%maxLength:][:length] }

func (r *rank) compose(message []byte, index int) {
	if copy(message, r.text(index, len(message))) > 0 {
		message[0] = byte(index)
	}
}

func (p *pending) comm() *core.Comm { return p.group.seats[p.rank].comm }

func (p *pending) bytes() core.Buffer { return core.Buffer{Bytes: p.buffer.bytes, Shift: p.shift} }

// remote is the peer's rank in the communicator.
func (p *pending) remote() int {
	if p.peer == anySource {
		return anySource
	}
	return p.group.seats[p.peer].rank
}

// end records an outcome. The status is nil if the call gives none.
func (r *rank) end(p *pending, status *core.Status, err error) {
	defer p.buffer.reclaim()
	if !r.alive() {
		if p.kind == agreement && p.began < r.died {
			r.saw(diedAgreeing)
		}
		return
	}
	p.ended, p.err = r.tick(), err
	switch {
	case p.seeks() && p.succeeded():
		if problem := r.identify(p, status); problem != "" {
			r.fail("%v %s", p.call, problem)
		}
	case p.kind == receive && (errors.Is(err, errs.ErrCanceled) || errors.Is(err, errs.ErrRevoked)) && !isBlank(p.buffer.bytes):
		r.fail("%v has written to its buffer, yet ended with: %v", p.call, err)
	case errors.Is(err, errs.ErrRevoked):
		s := p.group.seats[r.id]
		s.revoked = min(s.revoked, p.ended)
	}
	r.note("%v ends: %v", p.call, (*outcome)(p.call))
	r.count(p)
}

type outcome call

func (o *outcome) String() string {
	switch {
	case o.err != nil:
		return strings.ReplaceAll(o.err.Error(), "\n", "; ")
	case o.partner != nil:
		return fmt.Sprint("matched #", o.partner.number)
	}
	return strings.TrimSpace("ok " + o.result)
}

func (r *rank) count(p *pending) {
	switch _, exited, blames := p.blames(); {
	case p.withdrawn && p.succeeded():
		r.saw(withdrawalLost)
	case p.withdrawn && errors.Is(p.err, errs.ErrCanceled):
		r.saw(withdrawalWon)
	case blames && exited:
		r.saw(exitReported)
	case blames:
		r.saw(deathReported)
	case errors.Is(p.err, errs.ErrLimit):
		r.saw(limitReported)
	case errors.Is(p.err, errs.ErrTruncated):
		r.saw(truncated)
	case errors.Is(p.err, errs.ErrRevoked):
		r.saw(revokeReported)
	case errors.Is(p.err, errs.ErrCanceled) && p.canceled == never:
		r.saw(broken)
	}
}

// identify works out which message a receive or probe has had, and checks it.
func (r *rank) identify(p *pending, status *core.Status) (problem string) {
	got := p.buffer.bytes
	switch {
	case status != nil:
		p.partner = r.byCount(status.Count, p.shift)
	case got[0] == blankByte:
		p.partner = r.byCount(0, 0)
	case int(got[0]) < len(r.inbound):
		p.partner = r.inbound[got[0]]
	}
	m := p.partner
	switch {
	case m == nil:
		return fmt.Sprintf("has a message that nobody sent, with status %v", status)
	case status != nil && (status.Tag != m.tag || m.group != p.group || status.Source != m.group.seats[m.rank].rank):
		return fmt.Sprintf("has status %v for %v", *status, m)
	case errors.Is(p.err, errs.ErrMismatch) != (m.size%(1<<p.shift) != 0),
		errors.Is(p.err, errs.ErrTruncated) != (p.kind == receive && m.size > len(got)):
		return fmt.Sprintf("has the error %v for %v", p.err, m)
	case p.kind == probe:
		return ""
	case m.partner != nil:
		return fmt.Sprintf("has %v, and so has %v", m, m.partner)
	}
	m.partner = p.call
	n := min(m.size, len(got))
	if n > 0 && (int(got[0]) >= len(r.inbound) || r.inbound[got[0]] != m || !bytes.Equal(got[1:n], r.text(int(got[0]), n)[1:])) {
		return fmt.Sprintf("has the wrong bytes for %v", m)
	}
	if !isBlank(got[n:]) {
		return fmt.Sprintf("has written past the end of %v", m)
	}
	return ""
}

// blocking runs a call that cancels its parts if its context ends.
func (r *rank) blocking(patience time.Duration, parts []*pending, f func(context.Context)) {
	r.withContext(wait{calls: callsOf(parts)}, patience, func() {
		for _, p := range parts {
			r.markCanceled(p)
		}
	}, f)
}

func (r *rank) markCanceled(p *pending) {
	r.note("%v is cancelled", p.call)
	p.canceled = min(p.canceled, r.tick())
}

func callsOf(parts []*pending) (calls []*call) {
	for _, p := range parts {
		calls = append(calls, p.call)
	}
	return calls
}

func (r *rank) send(h half, sync bool, patience time.Duration) error {
	name, kind, f := "Send", send, (*core.Comm).Send
	if sync {
		name, kind, f = "Ssend", syncSend, (*core.Comm).Ssend
	}
	p := r.begin(name, kind, h)
	r.blocking(patience, []*pending{p}, func(ctx context.Context) {
		r.end(p, nil, f(p.comm(), ctx, p.remote(), p.tag, p.bytes(), p.caller()))
	})
	return p.err
}

func (r *rank) recv(h half, patience time.Duration) error {
	p := r.begin("Recv", receive, h)
	r.blocking(patience, []*pending{p}, func(ctx context.Context) {
		status, err := p.comm().Recv(ctx, p.remote(), p.tag, p.bytes(), p.caller())
		r.end(p, &status, err)
	})
	return p.err
}

// recvGrow lends the engine a part of its buffer, and lets it grow that to the whole.
func (r *rank) recvGrow(h half, patience time.Duration) {
	p := r.begin("RecvGrow", receive, h)
	r.blocking(patience, []*pending{p}, func(ctx context.Context) {
		part := core.Buffer{Bytes: p.buffer.bytes[:p.size/2>>p.shift<<p.shift], Shift: p.shift}
		used, status, err := p.comm().RecvGrow(ctx, p.remote(), p.tag, part, p.size, p.caller())
		if m := r.byCount(status.Count, p.shift); m != nil && len(used) > len(part.Bytes) {
			copy(p.buffer.bytes, used[:min(len(used), m.size)])
		}
		r.end(p, &status, err)
	})
}

func (r *rank) probe(h half, patience time.Duration) {
	h.size = 0
	p := r.begin("Probe", probe, h)
	r.blocking(patience, []*pending{p}, func(ctx context.Context) {
		status, err := p.comm().Probe(ctx, p.remote(), p.tag, p.shift)
		r.end(p, &status, err)
	})
}

// iprobe enters the history as a probe that is cancelled if it finds nothing.
func (r *rank) iprobe(h half) *call {
	h.size = 0
	p := r.begin("Iprobe", probe, h)
	status, found, err := p.comm().Iprobe(p.remote(), p.tag, p.shift)
	if !found && err == nil {
		p.canceled, err = r.tick(), errs.ErrCanceled
	}
	r.end(p, &status, err)
	return p.call
}

func (r *rank) sendrecv(out, in half, patience time.Duration) error {
	q, p := r.begin("Sendrecv", receive, in), r.begin("Sendrecv", send, out)
	r.blocking(patience, []*pending{q, p}, func(ctx context.Context) {
		status, err := p.comm().Sendrecv(ctx, p.remote(), p.tag, p.bytes(), q.remote(), q.tag, q.bytes(), cmp.Or(p.caller(), q.caller()))
		r.end(p, nil, partOf(err, "send:"))
		r.end(q, &status, partOf(err, "receive:"))
	})
	return errors.Join(p.err, q.err)
}

// partOf returns the one of several joined errors that begins with prefix, or nil.
func partOf(err error, prefix string) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			if strings.HasPrefix(part.Error(), prefix) {
				return part
			}
		}
	}
	return nil
}
