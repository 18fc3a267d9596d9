package soak

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tryst/tryst/engine"
)

// guard follows the place of a message in its receive buffer, and must stay as it is.
var guard = []byte("untouched")

// An outflow is a stream at its sender.
type outflow struct {
	*stream
	index    int // of the step
	memory   []byte
	requests []engine.Request // by message
	waited   int              // how many of them have ended
}

// An inflow is a stream at its receiver.
type inflow struct {
	*stream
	index    int // of the step
	memory   []byte
	room     int              // of one receive: any of the stream's messages fits
	requests []engine.Request // by message
	next     int              // the first message that has neither arrived nor been passed over
	warned   bool             // A receive has failed since the last arrival.
}

func (r *rank) play(index int) {
	for later := index; later < len(r.steps); later++ {
		if r.steps[later].receivesAt == index {
			r.startReceives(later)
		}
		if r.steps[later].sendsAt == index {
			r.startSends(later)
		}
	}
	s := &r.steps[index]
	r.fallBehind(s.lag)
	if len(r.partners(r.me, index)) == 0 {
		return
	}
	outs, ins := r.sending[index], r.receiving[index]
	switch {
	case s.collective != "":
		r.playCollective(index)
	case s.pingPong:
		r.playPingPong(outs[0], ins[0])
	default:
		r.playStreams(s, outs, ins)
	}
	for _, out := range outs {
		r.release(out.memory, out.allocFrom)
	}
	for _, in := range ins {
		r.passOver(in, len(in.sizes))
		r.release(in.memory, in.allocTo)
	}
	delete(r.sending, index)
	delete(r.receiving, index)
	r.checkFailed()
}

func (r *rank) playPingPong(out *outflow, in *inflow) {
	serves := out.first < in.first
	for i := range out.sizes {
		if serves {
			r.send(out, i)
		}
		r.receiveByName(in, i)
		if !serves {
			r.send(out, i)
		}
	}
}

// playStreams goes round a step's streams, which are all of one length, a message at a time.
func (r *rank) playStreams(s *step, outs []*outflow, ins []*inflow) {
	count := len(s.streams[0].sizes)
	if s.anySource && len(ins) > 0 {
		r.receiveFromAny(ins)
	}
	for i := range count {
		for _, in := range ins {
			r.receiveByName(in, i)
		}
	}
	for i := range count {
		for _, out := range outs {
			r.send(out, i)
		}
	}
}

func (r *rank) obtain(size int, alloc bool) []byte {
	if !alloc {
		return make([]byte, size)
	}
	memory, err := engine.Alloc[byte](r.comms[worldGroup], size)
	r.must(err)
	return memory
}

func (r *rank) release(memory []byte, alloc bool) {
	if alloc {
		r.must(engine.Free(r.comms[worldGroup], memory))
	}
}

// address returns what a call in a step needs to name a rank.
func (r *rank) address(index, peer int) (*engine.Comm, int) {
	g := r.steps[index].group
	return r.comms[g], slices.Index(r.groups[g], peer)
}

func (r *rank) startSends(index int) {
	s := &r.steps[index]
	for i := range s.streams {
		st := &s.streams[i]
		if st.from != r.me {
			continue
		}
		out, room := &outflow{stream: st, index: index}, slices.Max(st.sizes)+1
		r.sending[index] = append(r.sending[index], out)
		if s.sends.blocks() {
			out.memory = r.obtain(room, st.allocFrom)
			continue
		}
		out.memory = r.obtain(room*len(st.sizes), st.allocFrom)
		start := engine.Isend[byte]
		if s.sends == byIssend {
			start = engine.Issend[byte]
		}
		c, to := r.address(index, st.to)
		for m, size := range st.sizes {
			out.requests = append(out.requests, start(c, to, index, fill(out.memory[m*room:][:size], st.first+m)))
		}
	}
}

// send makes a blocking send, or waits for one that has been started.
func (r *rank) send(out *outflow, i int) {
	ctx, s := context.Background(), &r.steps[out.index]
	c, to := r.address(out.index, out.to)
	buf := out.memory[:out.sizes[i]]
	var err error
	switch s.sends {
	case bySend:
		err = engine.Send(ctx, c, to, out.index, fill(buf, out.first+i))
	case bySsend:
		err = engine.Ssend(ctx, c, to, out.index, fill(buf, out.first+i))
	default:
		buf = out.memory[i*len(out.memory)/len(out.sizes):][:out.sizes[i]]
		_, err = out.requests[i].Wait(ctx)
		out.waited++
	}
	if err == nil {
		r.ledger.messages[out.first+i].completed.Store(true)
	} else {
		r.checkBlames(s, out.to, err)
	}
	clear(buf) // The receiver would notice an engine that still reads it.
	r.called()
}

// noteCompleted enters the sends that have succeeded but have not been waited for.
func (r *rank) noteCompleted(out *outflow) {
	for i := out.waited; i < len(out.requests); i++ {
		_, ended, err := out.requests[i].Test()
		r.ledger.messages[out.first+i].completed.Store(ended && err == nil)
	}
}

func (r *rank) startReceives(index int) {
	s := &r.steps[index]
	for i := range s.streams {
		st := &s.streams[i]
		if st.to != r.me {
			continue
		}
		in := &inflow{stream: st, index: index, room: slices.Max(st.sizes) + len(guard)}
		r.receiving[index] = append(r.receiving[index], in)
		if s.receives != byIrecv {
			in.memory = r.obtain(in.room, st.allocTo)
			continue
		}
		in.memory = r.obtain(in.room*len(st.sizes), st.allocTo)
		c, from := r.address(index, st.from)
		for m, size := range st.sizes {
			buf := in.memory[m*in.room:][:in.room]
			copy(buf[size:], guard)
			in.requests = append(in.requests, engine.Irecv(c, from, r.receiveTag(index), buf))
		}
	}
}

func (r *rank) receiveTag(index int) int {
	if r.steps[index].anyTag {
		return engine.AnyTag
	}
	return index
}

// receiveByName makes a stream's i-th receive, or waits for it. A failure does not
// end the stream, since a completed send may follow one that never completed.
func (r *rank) receiveByName(in *inflow, i int) {
	ctx, s := context.Background(), &r.steps[in.index]
	var (
		buf    []byte
		status engine.Status
		err    error
	)
	switch {
	case s.receives == byIrecv:
		buf = in.memory[i*in.room:][:in.room]
		status, err = in.requests[i].Wait(ctx)
	case i < in.next:
		return
	default:
		i = in.next
		copy(in.memory[in.sizes[i]:], guard)
		_, from := r.address(in.index, in.from)
		buf, status, err = r.receive(ctx, in.index, from, in.memory)
	}
	if err != nil {
		r.checkBlames(s, in.from, err)
		in.warned = true
	} else if r.accept(in, buf, status) == i && !bytes.HasPrefix(buf[in.sizes[i]:in.room], guard) {
		r.wrongBytes("the receive of %s wrote past its end", in.describe(i))
	}
	r.called()
}

// receive makes one blocking receive in the step's style.
func (r *rank) receive(ctx context.Context, index, from int, buf []byte) ([]byte, engine.Status, error) {
	s := &r.steps[index]
	c, tag := r.comms[s.group], r.receiveTag(index)
	switch s.receives {
	case byRecvGrow:
		return engine.RecvGrow(ctx, c, from, tag, buf[:0], len(buf))
	case byProbe:
		probed, err := engine.Probe[byte](ctx, c, from, tag)
		if err != nil && from == engine.AnySource {
			return nil, probed, err
		}
		// A receive follows a failed Probe too, since only it consumes the trace of a lost message.
		if err != nil {
			r.checkBlames(s, r.groups[s.group][from], err)
			break
		}
		status, err := engine.Recv(context.WithoutCancel(ctx), c, probed.Source, probed.Tag, buf)
		if err == nil && status != probed && !r.ledger.ranks[r.groups[s.group][probed.Source]].leaving() {
			r.fault("Probe saw %+v, but Recv got %+v", probed, status)
		}
		return buf, status, err
	}
	status, err := engine.Recv(ctx, c, from, tag, buf)
	return buf, status, err
}

// receiveFromAny receives until every stream is whole or has lost its sender. Such a
// receive would wait for ever for a sender that has left, so the ledger cancels it.
func (r *rank) receiveFromAny(ins []*inflow) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	due := func(in *inflow) bool {
		return r.ledger.messages[in.first+len(in.sizes)-1].receipt.Load() == unasked
	}
	go func() {
		for ctx.Err() == nil {
			time.Sleep(5 * time.Millisecond)
			if !slices.ContainsFunc(ins, func(in *inflow) bool { return due(in) && !r.ledger.ranks[in.from].leaving() }) {
				cancel()
			}
		}
	}()

	index := ins[0].index
	s, members := &r.steps[index], r.groups[r.steps[index].group]
	roomiest := slices.MaxFunc(ins, func(a, b *inflow) int { return a.room - b.room })
	streamOf := func(peer int) int { return slices.IndexFunc(ins, func(in *inflow) bool { return in.from == peer }) }
	for slices.ContainsFunc(ins, due) && ctx.Err() == nil {
		buf, status, err := r.receive(ctx, index, engine.AnySource, roomiest.memory)
		if errors.Is(err, engine.ErrCanceled) && ctx.Err() != nil {
			return
		}
		if err == nil {
			i := streamOf(members[status.Source])
			if i < 0 {
				r.fault("a message came that nobody sent: %+v", status)
			}
			r.accept(ins[i], buf, status)
			r.called()
			continue
		}
		// Only a death fails such a receive, or the loss of the message that it had
		// matched, or the departure of the last other member.
		peer := r.blamed(s, err)
		if i := streamOf(peer); i >= 0 && due(ins[i]) {
			ins[i].warned = true
		} else if !r.ledger.ranks[peer].dying.Load() && !r.alone(members) {
			r.fault("the Close of rank %d failed a receive from AnySource: %v", peer, err)
		}
		if r.alone(members) {
			return
		}
	}
}

func (r *rank) alone(members group) bool {
	return !slices.ContainsFunc(members, func(m int) bool { return m != r.me && !r.ledger.ranks[m].leaving() })
}

// accept checks a message, and returns its place in the stream. It must be the next,
// unless the sender has left; the judge then decides whether those between may be missing.
func (r *rank) accept(in *inflow, buf []byte, status engine.Status) int {
	_, from := r.address(in.index, in.from)
	if status.Source != from || status.Tag != in.index || in.next == len(in.sizes) {
		r.fault("after %d of %d messages from rank %d came one with %+v", in.next, len(in.sizes), in.from, status)
	}
	buf = buf[:status.Count]
	for i := in.next; i < len(in.sizes); i++ {
		if in.sizes[i] != len(buf) || firstWrong(buf, in.first+i) >= 0 {
			continue
		}
		if i > in.next && !r.ledger.ranks[in.from].leaving() {
			r.wrongBytes("%s came in place of message %d", in.describe(i), in.next)
		}
		r.passOver(in, i)
		r.ledger.messages[in.first+i].receipt.Store(arrived)
		in.next, in.warned = i+1, false
		return i
	}
	r.wrongBytes("in place of %s came %d B, wrong from offset %d", in.describe(in.next), len(buf), firstWrong(buf, in.first+in.next))
	return -1
}

// passOver enters the messages before end that have not arrived.
func (r *rank) passOver(in *inflow, end int) {
	receipt := int32(skipped)
	if in.warned {
		receipt = failed
	}
	for ; in.next < end; in.next++ {
		r.ledger.messages[in.first+in.next].receipt.Store(receipt)
	}
}
