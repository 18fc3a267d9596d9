package eager

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
	"testing"
)

// words cuts input into little-endian words.
func words(input []byte) (all []uint64) {
	for ; len(input) >= 8; input = input[8:] {
		all = append(all, binary.LittleEndian.Uint64(input))
	}
	return all
}

func wordBytes(all ...uint64) (input []byte) {
	for _, word := range all {
		input = binary.LittleEndian.AppendUint64(input, word)
	}
	return input
}

// fenced returns memory with no capacity to spare, so that going past its end panics.
func fenced(size int) []byte { return slices.Clip(make([]byte, size)) }

// FuzzLaneReader has a writer store any headers, over and over, for two laps.
func FuzzLaneReader(f *testing.F) {
	f.Add(wordBytes(header(line, MaxRecord), header(headerSize, 0)))
	f.Add(wordBytes(header(line+1, 0)))
	f.Add(wordBytes(header(headerSize, MaxRecord+1)))
	memory := fenced(laneSize)
	f.Fuzz(func(t *testing.T, input []byte) {
		r, headers := NewLaneReader(memory), words(input)
		for i := 0; i < 256 && len(headers) > 0 && r.position < 2*ringSize; i++ {
			r.lineAt(r.position).header.Store(headers[i%len(headers)])
			before := r.position
			record := r.Next()
			if record == nil {
				return
			}
			if r.Release(); len(record) > MaxRecord || r.position <= before || r.position%line != 0 {
				t.Fatalf("a record of %d bytes took the reader from %d to %d", len(record), before, r.position)
			}
		}
	})
}

// FuzzWriters has a reader report any progress to both kinds of writer.
func FuzzWriters(f *testing.F) {
	f.Add(wordBytes(0), uint16(MaxBody))
	f.Add(wordBytes(1, 1<<64-1, ringSize, 3), uint16(600))
	lane, body := fenced(laneSize), make([]byte, MaxBody)
	cellMemory := fenced(CellsSize(1))
	f.Fuzz(func(t *testing.T, input []byte, length uint16) {
		var inbox, consumed atomic.Uint64
		w, cells, reports := NewLaneWriter(lane), NewCells(cellMemory, func() {}), words(input)
		o := cells.NewOutbox(&inbox, &consumed, 0)
		for i := 0; i < 64 && len(reports) > 0; i++ {
			w.reported.Store(reports[i%len(reports)])
			consumed.Store(reports[i%len(reports)])
			w.Write(body[:shortHead], body[:int(length)%(MaxBody+1)])
			w.Put(0, 0, body[:i])
			w.Prepare()
			o.Write(0, body[:shortHead], body[:int(length)*i%(MaxBody+1)])
		}
		owned, taken := 0, map[uint32]bool{}
		for class, c := range cells.pool.free {
			for ; c != nil; c = c.next {
				owned, taken[c.offset] = owned+cellSizes[class], true
			}
		}
		for i, c := 0, o.oldest; i < o.inFlight; i, c = i+1, c.next {
			if taken[c.offset] {
				t.Errorf("the cell at %d is in use twice", c.offset)
			}
			taken[c.offset] = true
		}
		if owned+o.bytes != cells.pool.uncut || o.bytes > maxBytesInFlight {
			t.Errorf("of %d bytes of cells, %d are free and %d in flight", cells.pool.uncut, owned, o.bytes)
		}
	})
}

// FuzzInbox has senders 0 and 2 share cells that hold anything.
func FuzzInbox(f *testing.F) {
	const first, second = 1 << 32, 3<<32 | 24
	f.Add(uint64(second), wordBytes(0, 8, 0, first, 1, 0))
	f.Add(uint64(first), wordBytes(first, 0)) // a loop
	f.Add(uint64(2<<32), wordBytes(0, 0))
	f.Add(uint64(first), wordBytes(0, MaxRecord))
	f.Fuzz(func(t *testing.T, reference uint64, memory []byte) {
		var top atomic.Uint64
		in := NewInbox(&top)
		in.Admit(0, slices.Clip(memory))
		in.Admit(2, slices.Clip(memory))
		top.Store(reference)
		arrivals, err := in.Take()
		if in.Ready() || (err == nil && reference != 0) != (len(arrivals) > 0) || len(arrivals) > 3*MaxCellsInFlight {
			t.Errorf("took %d records, with the error %v", len(arrivals), err)
		}
		for _, a := range arrivals {
			if a.Sender != 0 && a.Sender != 2 || len(a.Record) > MaxRecord {
				t.Errorf("a record of %d bytes from sender %d", len(a.Record), a.Sender)
			}
		}
	})
}

// FuzzRingWindow has a sender write anything to a slot. What shows is what Seal would have made.
func FuzzRingWindow(f *testing.F) {
	packet := make([]byte, 2*line)
	Seal(packet, 1, 2)
	f.Add(packet)
	f.Add(packet[:line])
	f.Add(wordBytes(blank ^ 1<<(complementShift-1)))
	f.Fuzz(func(t *testing.T, input []byte) {
		memory := make([]byte, RingMemory)
		w := NewRingWindow(memory)
		copy(memory[:MaxPacket], input)
		packet, sender, number := w.Look(0)
		if packet == nil {
			return
		}
		again := slices.Clone(memory[:MaxPacket])[:len(packet)]
		if _, ok := Seal(again, sender, number); ok && !slices.Equal(again, packet) {
			t.Errorf("%x shows, and would have been sealed as %x", packet, again)
		}
		w.Take(0)
		if !w.Release(0) || !slices.Equal(memory[:len(packet)], blankSlot[:len(packet)]) {
			t.Error("the slot is not blank after its release")
		}
	})
}

// FuzzRingCursor has a receiver, or a sender of the same node, put anything in a table's entry.
func FuzzRingCursor(f *testing.F) {
	f.Add(mark(1, 5), mark(1, 0), uint32(1), uint32(6))
	f.Add(mark(1, lastPosition), mark(1, 1<<32-1), uint32(1), uint32(0))
	f.Fuzz(func(t *testing.T, head, tail uint64, loan, freed uint32) {
		c := RingCursor{new(atomic.Uint64), new(atomic.Uint64)}
		c.head.Store(head)
		c.tail.Store(tail)
		c.Open(loan)
		c.Free(loan, freed)
		position, ok := c.Reserve(loan)
		if ok && uint64(position) >= uint64(c.Tail(loan))+RingSlots {
			t.Errorf("reserved slot %d, with the tail at %d", position, c.Tail(loan))
		}
		c.Close(loan)
		if _, ok := c.Reserve(loan); ok || c.head.Load() < head || c.tail.Load() < tail {
			t.Errorf("a closed loan gave room, or a word went back: %x, %x", c.head.Load(), c.tail.Load())
		}
	})
}
