package eager

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

func newCursor(t *testing.T) RingCursor {
	cursor, ok := FindRing(make([]byte, 2*line), 1)
	if !ok {
		t.Fatal("an empty table has no room")
	}
	return cursor
}

// sealed returns a packet with a body, as it is written.
func sealed(t *testing.T, body []byte, sender, number uint16) []byte {
	packet := append(make([]byte, PacketHeader, MaxPacket), body...)
	length, ok := Seal(packet, sender, number)
	if !ok {
		t.Fatalf("a body of %d bytes was refused", len(body))
	}
	return packet[:length]
}

type reservation struct {
	position       uint32
	body           []byte
	written, taken bool
}

// Reservations are written, taken and released in any order, and tails are reported late and
// out of order, as senders that stop and resume would have it.
func TestRingNeverGivesOnePlaceToTwoPackets(t *testing.T) {
	for seed := range uint64(20) {
		random, cursor, memory := rand.New(rand.NewPCG(seed, 0)), newCursor(t), make([]byte, RingMemory)
		window := NewRingWindow(memory)
		var held []reservation
		var reports []uint32
		refusals := 0
		cursor.Open(1)
		advance := func(i int) {
			r := &held[i]
			packet, _, number := window.Look(r.position)
			if (packet != nil) != (r.written && !r.taken) || packet != nil && (number != uint16(r.position) || !bytes.Equal(packet[PacketHeader:], r.body)) {
				t.Fatalf("seed %d: the slot of %+v shows %x", seed, r, packet)
			}
			switch {
			case !r.written:
				r.written = copy(memory[RingOffset(r.position):], sealed(t, r.body, 0, uint16(r.position))) > 0
			case !r.taken:
				window.Take(r.position)
				r.taken = true
			default:
				if window.Release(r.position) {
					reports = append(reports, window.Tail())
				}
				held = slices.Delete(held, i, i+1)
			}
			if first := slices.IndexFunc(held, func(r reservation) bool { return !r.taken }); first >= 0 && window.Next() != held[first].position {
				t.Fatalf("seed %d: the next position is %d, want %d", seed, window.Next(), held[first].position)
			}
		}
		for step := 0; window.Tail() < 5*RingSlots || refusals == 0; step++ {
			switch action := random.IntN(10); {
			case action < 3:
				length := 1 + random.IntN([]int{line, MaxPacket - PacketHeader}[random.IntN(2)])
				if position, ok := cursor.Reserve(1); ok {
					held = append(held, reservation{position: position, body: bytes.Repeat([]byte{byte(step)}, length)})
				} else if refusals++; len(held)+len(reports) == 0 {
					t.Fatalf("seed %d: an empty ring has no room", seed)
				}
			case action < 9 && len(held) > 0:
				advance(random.IntN(len(held)))
			case action == 9 && len(reports) > 0:
				i := random.IntN(len(reports))
				if !cursor.Free(1, reports[i]) {
					t.Fatalf("seed %d: a true tail was refused", seed)
				}
				reports = slices.Delete(reports, i, i+1)
			}
		}
		end, known := cursor.Close(1)
		for len(held) > 0 {
			if window.Tail() == end {
				t.Fatalf("seed %d: the ring counts as finished with %d reservations out", seed, len(held))
			}
			advance(random.IntN(len(held)))
		}
		if !known || window.Tail() != end || window.HasGap() {
			t.Fatalf("seed %d: the tail stops at %d, and the loan ended at %d", seed, window.Tail(), end)
		}
	}
}

func TestAPacketShowsOnlyOnceEveryByteHasLanded(t *testing.T) {
	random, memory := rand.New(rand.NewPCG(1, 2)), make([]byte, RingMemory)
	window := NewRingWindow(memory)
	for position := range uint32(3 * RingSlots) {
		// Bodies of zeros, of noise, and of bytes that mostly equal the blank's.
		body := make([]byte, 1+random.IntN([]int{line, MaxPacket - PacketHeader}[random.IntN(2)]))
		for i := range body {
			body[i] = [...]byte{0, byte(random.Uint32()), blankSlot[i] ^ byte(1>>(i%line))<<random.IntN(8)}[position%3]
			if position%3 == 2 && i%line == line-PacketHeader {
				body[i] ^= 1
			}
		}
		packet, slot := sealed(t, body, 7, uint16(position)), memory[RingOffset(position):]
		for _, i := range random.Perm(len(packet)) {
			slot[i] = packet[i]
			got, sender, number := window.Look(position)
			if whole := bytes.HasPrefix(slot, packet); whole != (got != nil) ||
				whole && (sender != 7 || number != uint16(position) || !bytes.Equal(got[PacketHeader:], body)) {
				t.Fatalf("at position %d, %x shows as %x", position, slot[:len(packet)], got)
			}
		}
		window.Take(position)
		window.Release(position)
	}
}

func TestSealRefusesWhatARingCannotShow(t *testing.T) {
	unseen := make([]byte, 3*line)
	copy(unseen[2*line:], blankSlot[:8])
	for name, packet := range map[string][]byte{"a long packet": make([]byte, MaxPacket+1), "a line that begins blank": unseen} {
		if _, ok := Seal(packet, 0, 0); ok {
			t.Errorf("%s was sealed", name)
		}
	}
}

func TestRingReservationsAreDisjointAcrossThreads(t *testing.T) {
	const senders = 4
	cursor := newCursor(t)
	for loan := uint32(1); loan <= 20; loan++ {
		var taken [senders][]uint32
		var ends [senders]uint32
		var group sync.WaitGroup
		for s := range senders {
			group.Go(func() {
				cursor.Open(loan)
				for range RingSlots / 2 {
					if position, ok := cursor.Reserve(loan); ok {
						taken[s] = append(taken[s], position)
					}
				}
				ends[s], _ = cursor.Close(loan)
			})
		}
		group.Wait()
		all := slices.Sorted(slices.Values(slices.Concat(taken[:]...)))
		for i, position := range all {
			if position != uint32(i) {
				t.Fatalf("loan %d: reservation %d is at %d", loan, i, position)
			}
		}
		if len(all) < RingSlots/2 || ends != [senders]uint32(slices.Repeat([]uint32{uint32(len(all))}, senders)) {
			t.Fatalf("loan %d: %d slots were reserved, and the senders saw it end at %v", loan, len(all), ends)
		}
	}
}

func TestOldNewsCannotDisturbARing(t *testing.T) {
	cursor := newCursor(t)
	cursor.Open(1)
	cursor.Reserve(1)
	cursor.Close(1)
	cursor.Open(1)
	if _, ok := cursor.Reserve(1); ok {
		t.Error("a late grant reopened a closed loan")
	}

	cursor.Open(2)
	cursor.Open(1)
	cursor.Free(1, 1)
	if _, known := cursor.Close(1); known {
		t.Error("the end of a loan is known after the next has begun")
	}
	if _, ok := cursor.Reserve(1); ok {
		t.Error("an old loan reserved in the next")
	}
	reserved := 0
	for _, ok := cursor.Reserve(2); ok; _, ok = cursor.Reserve(2) {
		reserved++
	}
	if reserved != RingSlots {
		t.Errorf("the new loan holds %d packets", reserved)
	}
	if cursor.Free(2, RingSlots+1) {
		t.Error("a tail past the head was believed")
	}
}

func TestRingThatRunsOutOfPositionsIsFull(t *testing.T) {
	cursor := newCursor(t)
	cursor.head.Store(mark(1, lastPosition-1))
	cursor.Free(1, lastPosition-1)
	_, first := cursor.Reserve(1)
	_, second := cursor.Reserve(1)
	if end, _ := cursor.Close(1); !first || second || end != lastPosition {
		t.Errorf("the last two reservations gave %t and %t, and the loan ended at %d", first, second, end)
	}
}

func TestRingTableSeparatesCollidingNamesUpToItsLimit(t *testing.T) {
	table := make([]byte, RingTableSize)
	name := func(i int) uint64 { return uint64(i+1)*tableEntries - 3 } // all near the table's end
	for i := range maxProbes {
		cursor, ok := FindRing(table, name(i))
		if !ok {
			t.Fatalf("no room for name %d", i)
		}
		cursor.Open(1)
		for range i + 1 {
			cursor.Reserve(1)
		}
	}
	if _, ok := FindRing(table, name(maxProbes)); ok {
		t.Error("a name was placed past the limit")
	}
	for i := range maxProbes {
		cursor, _ := FindRing(table, name(i))
		if end, _ := cursor.Close(1); int(end) != i+1 {
			t.Errorf("name %d finds the cursor of %d", i, end-1)
		}
	}
}
