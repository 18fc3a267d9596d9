package core

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/tryst/tryst/internal/core/agreement"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// The steps of a duel. Each is one byte, followed by its arguments.
const (
	stepSend    = iota // length, tag, synchronous
	stepRecv           // length, tag, source
	stepCancel         // request
	stepOutcome        // what Move answers from now on
	stepMoved          // the oldest pending move ends
	stepShort          // flags, context, tag, length
	stepControl        // kind, flags, protocol, context, tag, seq, length, offset, region
	stepPiece          // kind, flags, seq, offset, length
	stepAgree          // Agree or Shrink
	stepRoll           // entries, and the rank and word of each
	stepRaw            // size, bytes
	duelSteps
)

// Lengths are picked from these, so that those of different steps often agree.
var (
	bufferLengths  = []int{0, 8, smallLimit, smallLimit + 8, long / 2, long, 2 * long}
	claimedLengths = slices.Concat(bufferLengths, []int{1, 2, 3, 4, 5, long - 1, long + 1, 1 << 40, math.MaxInt})
)

const (
	fenceByte = 0xa5
	fenceSize = 64
)

// A duel is a rank with requests pending, and a peer that says anything at all.
type duel struct {
	*script
	t        *testing.T
	input    []byte
	requests []*fencedRequest
	moves    []*transport.Move
}

// A fencedRequest has fenceByte on both sides of its buffer.
type fencedRequest struct {
	Request
	memory []byte
	frozen bool // it is a send, or has ended, so all of memory must stay fenceByte
	ended  bool
}

// FuzzDispatch checks that whatever a peer sends, the rank stays within its buffers
// and the peer's regions, and that the peer's death then ends every request.
func FuzzDispatch(f *testing.F) {
	addDuelSeeds(f)
	f.Fuzz(func(t *testing.T, protocol uint8, input []byte) {
		const mostSteps = 48
		protocols := rendezvous.Forceable()
		d := &duel{script: newScript(t, protocols[int(protocol)%len(protocols)]), t: t, input: input}
		d.do(func() { d.engine.peers[1].link = duelLink{d.engine.peers[1].link, d} })
		for i := 0; i < mostSteps && len(d.input) > 0; i++ {
			d.step()
			d.collect()
		}
		d.die()
		d.collect()
		for i, r := range d.requests {
			if !r.ended {
				t.Errorf("request %d outlives the peer", i)
			}
			if r.frozen && bytes.Count(r.memory, []byte{fenceByte}) != len(r.memory) {
				t.Errorf("the buffer of request %d was written when it was not the engine's to write", i)
			}
		}
		d.do(func() {
			if e := d.engine; e.transfers != 0 || e.stager.bytes != 0 {
				t.Errorf("%d transfers and %d staged bytes outlive the peer", e.transfers, e.stager.bytes)
			}
			for number := range d.world.agreements.Undecided {
				t.Errorf("agreement %d outlives the peer", number)
			}
		})
	})
}

// addDuelSeeds gives each kind of record, after each kind of envelope, to a rank
// with a long send and a long receive pending.
func addDuelSeeds(f *testing.F) {
	length := byte(slices.Index(bufferLengths, long))
	control := func(kind wire.Kind, protocol rendezvous.Protocol) []byte {
		return []byte{stepControl, byte(kind), 0, byte(protocol), 0, 0, 1, length, 0, length}
	}
	for protocol := range rendezvous.NumProtocols {
		start := slices.Concat([]byte{stepSend, length, 0, 0, stepRecv, length, 0, 1}, control(wire.RTS, protocol))
		for kind := range wire.Kind(32) {
			f.Add(uint8(protocol), slices.Concat(start, control(kind, protocol)))
		}
		f.Add(uint8(protocol), slices.Concat([]byte{stepOutcome, byte(transport.Pending)}, start, []byte{stepMoved}))
		f.Add(uint8(protocol), slices.Concat(start, []byte{stepPiece, byte(wire.Data), byte(wire.Last), 1, 0, length}))
	}
	for step := range byte(len(claimedLengths)) {
		arrival := []byte{stepRoll, 1, 1, 1, stepControl, byte(wire.Agreement), 0, 0, 0, 0, 1, step, 0, 0}
		f.Add(uint8(0), slices.Concat(arrival, []byte{stepAgree, step}, arrival))
	}
	f.Add(uint8(0), []byte{stepShort, byte(wire.Sync), 0, 0, 1, stepRecv, 1, 0, 0, stepCancel, 0, stepRaw, 1, byte(wire.Short)})
}

// pick takes a number below n from the input.
func (d *duel) pick(n int) int {
	if len(d.input) == 0 {
		return 0
	}
	b := d.input[0]
	d.input = d.input[1:]
	return int(b) % n
}

func (d *duel) oneOf(values ...int) int { return values[d.pick(len(values))] }

func (d *duel) step() {
	switch d.pick(duelSteps) {
	case stepSend:
		r, buf := d.newRequest()
		tag := d.pick(2)
		if r.frozen = true; d.pick(2) == 0 {
			r.Request = d.world.Isend(1, tag, buf, Caller{})
		} else {
			r.Request = d.world.Issend(1, tag, buf, Caller{})
		}
	case stepRecv:
		r, buf := d.newRequest()
		tag := d.oneOf(0, 1, AnyTag)
		r.Request = d.world.Irecv(d.oneOf(AnySource, 1), tag, buf, Caller{})
	case stepCancel:
		if len(d.requests) > 0 {
			d.requests[d.pick(len(d.requests))].Cancel()
		}
	case stepOutcome:
		d.do(func() { d.outcome = transport.Outcome(d.pick(int(transport.Refused) + 1)) })
	case stepMoved:
		d.do(func() {
			if len(d.moves) > 0 {
				m := d.moves[0]
				d.moves = d.moves[1:]
				d.receiver.Moved(m)
			}
		})
	case stepShort:
		var head [wire.EnvelopeSize]byte
		wire.Envelope{Flags: wire.Flags(d.pick(256)), Context: uint32(d.pick(3)), Tag: uint32(d.pick(2))}.Put(&head)
		d.deliver(append(head[:], make([]byte, d.oneOf(bufferLengths...))...))
	case stepControl:
		d.say(wire.Control{
			Kind: wire.Kind(d.pick(256)), Flags: wire.Flags(d.pick(256)), Protocol: uint8(d.pick(int(rendezvous.NumProtocols))),
			Context: uint32(d.pick(3)), Tag: uint32(d.pick(2)), Seq: uint64(d.pick(4)),
			Length: d.oneOf(claimedLengths...), Offset: d.oneOf(claimedLengths...),
			Region: wire.Region{Len: uint64(d.oneOf(claimedLengths...))},
		})
	case stepPiece:
		var head [wire.PieceSize]byte
		wire.Piece{
			Kind: wire.Kind(d.pick(8)), Flags: wire.Flags(d.pick(256)), Seq: uint64(d.pick(4)), Offset: d.oneOf(claimedLengths...),
		}.Put(&head)
		d.stream(append(head[:], make([]byte, d.oneOf(bufferLengths...))...))
	case stepAgree:
		// A cancelled call returns at once, and leaves its agreement running.
		if d.pick(2) == 0 {
			_, _ = d.world.Agree(endedContext(), true)
		} else {
			_, _ = d.world.Shrink(endedContext())
		}
	case stepRoll:
		var head [wire.PieceSize]byte
		wire.Piece{Kind: wire.Members}.Put(&head)
		members := make([]agreement.Entry, d.pick(4))
		for i := range members {
			members[i] = agreement.Entry{Rank: uint32(d.pick(3)), Word: uint32(d.oneOf(0, 2, agreement.Died))}
		}
		d.deliver(append(head[:], agreement.EncodeMembers(members)...))
	case stepRaw:
		size := d.pick(wire.MaxControlSize + 2)
		record := d.input[:min(size, len(d.input))]
		d.input = d.input[len(record):]
		d.deliver(record)
	}
}

// stream hands over a record as a link without shared memory does.
func (d *duel) stream(record []byte) {
	if len(record) <= transport.MinRecord {
		d.deliver(record)
		return
	}
	d.do(func() {
		place := d.receiver.Land(record[:32], len(record))
		if place == nil {
			d.receiver.Down(errs.ErrMalformed)
			return
		}
		copy(place, record[len(record)-len(place):])
		d.receiver.Landed()
	})
}

func (d *duel) newRequest() (*fencedRequest, Buffer) {
	length := d.oneOf(bufferLengths...)
	r := &fencedRequest{memory: bytes.Repeat([]byte{fenceByte}, length+2*fenceSize)}
	d.requests = append(d.requests, r)
	return r, Buffer{Bytes: r.memory[fenceSize:][:length]}
}

// collect takes back the buffers of the requests that have ended.
func (d *duel) collect() {
	for _, r := range d.requests {
		if r.ended {
			continue
		}
		if _, r.ended, _ = r.Test(); r.ended && !r.frozen {
			r.frozen = true
			buf := r.memory[fenceSize : len(r.memory)-fenceSize]
			copy(buf, bytes.Repeat([]byte{fenceByte}, len(buf)))
		}
	}
}

// A duelLink checks each move, and carries out reads.
type duelLink struct {
	transport.Link
	d *duel
}

func (l duelLink) Move(m *transport.Move) transport.Outcome {
	if m.Offset < 0 || uint64(m.Offset+len(m.Local)) > m.Remote.Len {
		l.d.t.Errorf("a move of %d bytes at %d leaves a region of %d", len(m.Local), m.Offset, m.Remote.Len)
	}
	if !m.Write {
		clear(m.Local[:min(len(m.Local), 2*long)])
	}
	switch l.d.outcome {
	case transport.Advanced:
		return transport.Finished // or the engine would ask for ever
	case transport.Pending:
		l.d.moves = append(l.d.moves, m)
	}
	return l.d.outcome
}
