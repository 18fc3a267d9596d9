package planned

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

// The steps of a duel over planned channels. Each is one byte, then a channel and the step's arguments.
const (
	planAcquire = iota
	planRelease // buffer
	planClose
	planOutcome // what Move answers from now on
	planMoved
	planMessage // slot; the rest is as a sound peer would have it
	planFreed   // likewise
	planParcel  // step, metered, slot, seq, time, offset, length
	planSteps
)

type duel struct {
	*script
	t        *testing.T
	input    []byte
	moves    []*transport.Move
	channels []*Channel
	held     map[*Channel][][]byte
}

// FuzzPlanned checks that whatever a peer sends to a rank's planned channels, the buffers that
// the program holds are left alone, and that after the peer's death nothing remains.
func FuzzPlanned(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	for i := range 96 {
		var input []byte
		for range 40 {
			// Most parcels made at random end the link, and so does Close a channel.
			step := []byte{planAcquire, planAcquire, planRelease, planRelease, planMessage, planMessage, planFreed, planMoved}[random.IntN(8)]
			if random.IntN(12) == 0 {
				step = byte(random.IntN(planSteps))
			}
			input = append(input, step, byte(random.Uint32()), byte(random.Uint32()))
		}
		f.Add(uint8(i), input)
	}
	f.Fuzz(func(t *testing.T, setting uint8, input []byte) {
		const mostSteps = 64
		direct, maps, drops := setting&1 != 0, setting&2 != 0, setting&4 != 0
		d := &duel{script: newScript(t), t: t, input: input, held: map[*Channel][][]byte{}}
		d.do(func() {
			d.transport, d.link.traits.Maps = duelLink{d.transport, d}, maps
		})
		d.channels = d.open(t, direct,
			Plan{Src: 1, Len: 8, Buffers: 2, DropOldest: drops, Priority: 1}, Plan{Src: 1, Tag: 1, Len: long, Buffers: 2, DropOldest: drops},
			Plan{Dst: 1, Len: 8, Buffers: 2, DropOldest: drops, Priority: 1}, Plan{Dst: 1, Tag: 1, Len: long, Buffers: 2, DropOldest: drops})
		for i := 0; i < mostSteps && len(d.input) > 0; i++ {
			d.step()
		}
		d.die()
		for _, ch := range d.channels {
			for len(d.held[ch]) > 0 {
				d.giveBack(ch, 0)
			}
			_ = ch.Close(t.Context()) // it must not wait
		}
		d.do(func() {
			if r := d.rank; *r.transfers != 0 || r.sends != 0 || r.bytes != 0 {
				t.Errorf("%d transfers, %d sends and %d bytes outlive the peer", *r.transfers, r.sends, r.bytes)
			}
		})
	})
}

func (d *duel) step() {
	step, ch, argument := d.pick(planSteps), d.channels[d.pick(len(d.channels))], d.pick(256)
	switch step {
	case planAcquire:
		d.acquire(ch)
	case planRelease:
		if n := len(d.held[ch]); n > 0 {
			d.giveBack(ch, argument%n)
		}
	case planClose:
		_ = ch.Close(endedContext())
	case planOutcome:
		d.do(func() { d.outcome = transport.Outcome(argument % int(transport.Refused+1)) })
	case planMoved:
		d.do(func() {
			if len(d.moves) > 0 && !d.down {
				d.link.Moved(d.moves[0])
				d.moves = d.moves[1:]
			}
		})
	case planMessage, planFreed:
		d.playAlong(ch, argument)
	case planParcel:
		head := wire.ChannelHeader{
			Step: wire.Step(argument % 16), Metered: argument >= 128, Channel: ch.id, Slot: uint16(d.pick(6)),
			Seq: uint64(d.oneOf(0, 1, 2, 3, -1)), Offset: d.oneOf(0, 1, 8, long/2, long-1, long, long+1, 1<<40, math.MaxInt),
		}
		if d.pick(2) == 1 {
			head.Time = math.MaxInt64
		}
		d.deliver(append(head.Put(new([wire.ChannelHeaderSize]byte)), make([]byte, d.oneOf(0, 1, 2, 4, 8, 9, long/2, long, long+1))...))
	}
}

// playAlong sends ch a record that is in turn, if there is one, so that a duel gets far.
func (d *duel) playAlong(ch *Channel, first int) {
	var record []byte
	d.do(func() {
		for i := range ch.slots {
			s := &ch.slots[(first+i)%len(ch.slots)]
			switch {
			case !ch.isOpen():
			case ch.sending && (s.state == away || ch.needsGrants() && !slices.Contains(ch.grants, s.index)):
				record = append((&wire.ChannelHeader{Step: wire.Freed, Channel: ch.id}).Put(new([wire.ChannelHeaderSize]byte)), byte(s.index), 0)
			case !ch.sending && s.state == vacant:
				head := wire.ChannelHeader{Step: wire.Part, Channel: ch.id, Slot: s.index, Seq: ch.seq}
				if first >= 128 {
					head.Step = wire.Whole
				}
				record = append(head.Put(new([wire.ChannelHeaderSize]byte)), make([]byte, ch.share)...)
			}
		}
	})
	if record != nil {
		d.deliver(record)
	}
}

// acquire takes a buffer if that needs no waiting, and marks it.
func (d *duel) acquire(ch *Channel) {
	var buf []byte
	d.do(func() {
		if ch.sending {
			buf, _, _ = ch.acquireEmpty(endedContext())
		} else {
			buf, _, _ = ch.acquireFull(endedContext())
		}
	})
	if buf != nil {
		copy(buf, bytes.Repeat([]byte{fenceByte}, len(buf)))
		d.held[ch] = append(d.held[ch], buf)
	}
	if len(d.held[ch]) > ch.plan.Buffers {
		d.t.Errorf("%v has lent %d buffers", ch, len(d.held[ch]))
	}
}

func (d *duel) giveBack(ch *Channel, i int) {
	buf := d.held[ch][i]
	if bytes.Count(buf, []byte{fenceByte}) != len(buf) {
		d.t.Errorf("a buffer of %v was written while the program held it", ch)
	}
	d.held[ch] = slices.Delete(d.held[ch], i, i+1)
	_ = ch.Release(buf) // the channel may have ended
}

const fenceByte = 0xa5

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
