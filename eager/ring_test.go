package eager

import (
	"bytes"
	"math"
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

type reservation struct {
	position uint32
	packet   []byte
	written  bool
}

// Reservations are written and read in any order, and tails are reported late and
// out of order, as senders that stop and resume would have it.
func TestRingNeverGivesOnePlaceToTwoPackets(t *testing.T) {
	for seed := range uint64(20) {
		random, cursor, memory := rand.New(rand.NewPCG(seed, 0)), newCursor(t), make([]byte, RingMemory)
		var window RingWindow
		var held []reservation
		var reports []uint32
		refusals := 0
		cursor.Open(1)
		advance := func(i int) {
			r := &held[i]
			place := memory[RingOffset(r.position):][:len(r.packet)]
			if !r.written {
				r.written = copy(place, r.packet) > 0
				return
			}
			if !window.Admits(r.position, len(r.packet)) || !bytes.Equal(place, r.packet) {
				t.Fatalf("seed %d: the packet at %d was refused or overwritten", seed, r.position)
			}
			if window.Release(r.position, len(r.packet)) {
				reports = append(reports, window.Tail())
			}
			if window.Admits(r.position, len(r.packet)) {
				t.Fatalf("seed %d: the packet at %d is admitted twice", seed, r.position)
			}
			held = slices.Delete(held, i, i+1)
		}
		for step := 0; window.Tail() < 5*RingLines || refusals == 0; step++ {
			switch action := random.IntN(10); {
			case action < 4:
				length := 1 + random.IntN([]int{line, 1000, MaxPacket}[random.IntN(3)])
				if position, ok := cursor.Reserve(1, length); ok {
					held = append(held, reservation{position: position, packet: bytes.Repeat([]byte{byte(step)}, length)})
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
		if !known || window.Tail() != end {
			t.Fatalf("seed %d: the tail stops at %d, and the loan ended at %d", seed, window.Tail(), end)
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
				for range RingLines / 2 {
					if position, ok := cursor.Reserve(loan, line); ok {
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
		if len(all) < RingLines/2 || ends != [senders]uint32(slices.Repeat([]uint32{uint32(len(all))}, senders)) {
			t.Fatalf("loan %d: %d lines were reserved, and the senders saw it end at %v", loan, len(all), ends)
		}
	}
}

func TestOldNewsCannotDisturbARing(t *testing.T) {
	cursor := newCursor(t)
	cursor.Open(1)
	cursor.Reserve(1, MaxPacket)
	cursor.Close(1)
	cursor.Open(1)
	if _, ok := cursor.Reserve(1, 1); ok {
		t.Error("a late grant reopened a closed loan")
	}

	cursor.Open(2)
	cursor.Open(1)
	cursor.Free(1, lines(MaxPacket))
	if _, known := cursor.Close(1); known {
		t.Error("the end of a loan is known after the next has begun")
	}
	if _, ok := cursor.Reserve(1, 1); ok {
		t.Error("an old loan reserved in the next")
	}
	reserved := 0
	for _, ok := cursor.Reserve(2, 1); ok; _, ok = cursor.Reserve(2, 1) {
		reserved++
	}
	if reserved != RingLines {
		t.Errorf("the new loan holds %d lines", reserved)
	}
	if cursor.Free(2, RingLines+1) {
		t.Error("a tail past the head was believed")
	}
}

func TestRingThatRunsOutOfPositionsIsFull(t *testing.T) {
	cursor := newCursor(t)
	cursor.head.Store(mark(1, lastPosition-1))
	cursor.Free(1, lastPosition-1)
	_, first := cursor.Reserve(1, line)
	_, second := cursor.Reserve(1, line)
	if end, _ := cursor.Close(1); !first || second || end != lastPosition {
		t.Errorf("the last two reservations gave %t and %t, and the loan ended at %d", first, second, end)
	}
}

func TestRingWindowRefusesImpossiblePackets(t *testing.T) {
	window := RingWindow{tail: 100}
	window.Release(110, line)
	for _, packet := range []struct {
		position uint32
		length   int
	}{
		{100, 0}, {200, MaxPacket + 1}, {99, 1}, {109, line + 1},
		{100 + RingLines, 1}, {99 + RingLines, line + 1}, {math.MaxUint32, MaxPacket},
	} {
		if window.Admits(packet.position, packet.length) {
			t.Errorf("admitted %+v", packet)
		}
	}
	if !window.Admits(99+RingLines, line) {
		t.Error("the last line was refused")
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
		cursor.Reserve(1, (i+1)*line)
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
