package eager

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
)

// The shortest ring that is allowed has the most laps, and the least room.
const ringSize, laneSize = 64 << 10, ringSize + LaneOverhead

// decoy returns a record of which every word looks like a header.
func decoy(random *rand.Rand) []byte {
	record := make([]byte, []int{1, 57, 2000, MaxRecord}[random.IntN(4)])
	record = record[:random.IntN(len(record)+1)]
	for i := 0; i+8 <= len(record); i += 8 {
		binary.LittleEndian.PutUint64(record[i:], header(headerSize, random.IntN(50)))
	}
	return record
}

func prepareSome(random *rand.Rand, w *LaneWriter) {
	for more := true; more && random.IntN(2) == 0; {
		more = w.Prepare()
	}
}

func writeSomehow(random *rand.Rand, w *LaneWriter, record []byte) bool {
	prepareSome(random, w)
	if len(record) >= shortHead && random.IntN(2) == 0 {
		return w.Put(binary.LittleEndian.Uint64(record), binary.LittleEndian.Uint64(record[8:]), record[shortHead:])
	}
	head := min(len(record), 8*random.IntN(4))
	return w.Write(record[:head], record[head:])
}

func TestRoomInALaneStaysVisibleAfterPreparing(t *testing.T) {
	memory := make([]byte, laneSize)
	r, w := NewLaneReader(memory), NewLaneWriter(memory)
	for w.Write(nil, make([]byte, 1000)) {
		w.Prepare()
	}
	if w.HasMoved() {
		t.Fatal("a full lane has moved")
	}
	for r.Release() == 0 {
		r.Next()
	}
	if !w.Prepare() || !w.HasMoved() {
		t.Error("a sender that was refused would sleep, though its peer has made room")
	}
}

func TestLaneNeverTakesOldBytesForARecord(t *testing.T) {
	random, memory := rand.New(rand.NewPCG(1, 2)), make([]byte, laneSize)
	for range 3 { // each tenant finds what the last one left
		r, w := NewLaneReader(memory), NewLaneWriter(memory)
		var queued [][]byte
		for w.position < 48*ringSize {
			for range random.IntN(200) {
				record := decoy(random)
				if !writeSomehow(random, w, record) {
					if len(queued) == 0 {
						t.Fatal("an empty lane has no room")
					}
					break
				}
				queued = append(queued, record)
			}
			for n := random.IntN(300); n > 0 && len(queued) > 0; n-- {
				r.Release()
				ready, got := r.Ready(), r.Next()
				prepareSome(random, w) // which must spare a record that is being read
				if !ready || got == nil || !bytes.Equal(got, queued[0]) {
					t.Fatalf("at %d: ready %v, %d bytes for %d", r.position, ready, len(got), len(queued[0]))
				}
				queued = queued[1:]
			}
			if len(queued) == 0 && r.Ready() {
				t.Fatalf("at %d: a record that nobody wrote", r.position)
			}
		}
	}
}

func TestInboxKeepsEachSendersOrder(t *testing.T) {
	var top atomic.Uint64
	var consumed [3]atomic.Uint64
	var outboxes []*Outbox
	inbox := NewInbox(&top)
	for sender := range consumed {
		memory := make([]byte, CellsSize(1))
		inbox.Admit(sender, memory)
		outboxes = append(outboxes, NewCells(memory, func() {}).NewOutbox(&top, &consumed[sender], sender))
	}
	random := rand.New(rand.NewPCG(3, 4))
	var queued [len(consumed)][][]byte
	for range 200 {
		for range random.IntN(100) {
			sender, record := random.IntN(len(outboxes)), decoy(random)
			if outboxes[sender].Write(7, nil, record) {
				queued[sender] = append(queued[sender], record)
			}
		}
		arrivals, err := inbox.Take()
		if err != nil {
			t.Fatal(err)
		}
		for _, a := range arrivals {
			if a.Kind != 7 || !bytes.Equal(a.Record, queued[a.Sender][0]) {
				t.Fatalf("sender %d: another record than its next", a.Sender)
			}
			queued[a.Sender] = queued[a.Sender][1:]
			consumed[a.Sender].Add(1)
		}
		if len(queued[0])+len(queued[1])+len(queued[2]) > 0 {
			t.Fatal("records were left behind")
		}
	}
}

func TestStoppedReceiversDoNotStarveAnother(t *testing.T) {
	const peers = 100
	cells, record := NewCells(make([]byte, CellsSize(peers)), func() {}), make([]byte, MaxRecord)
	for peer := range peers {
		outbox, written := cells.NewOutbox(new(atomic.Uint64), new(atomic.Uint64), 0), 0
		for outbox.Write(0, nil, record) {
			written++
		}
		if written == 0 {
			t.Fatalf("no cell is left for peer %d", peer)
		}
	}
}

// Peers read at random, and some not at all, while the sender trims and overwrites
// what Trim has given up, as the kernel would.
func TestTrimSparesCellsInFlightAndFreesTheRest(t *testing.T) {
	const peers, stopped = 80, 10
	type peer struct {
		top, consumed atomic.Uint64
		inbox         Inbox
		outbox        *Outbox
		queued        [][]byte
	}
	random, memory, shortages := rand.New(rand.NewPCG(5, 6)), make([]byte, CellsSize(peers)), 0
	cells, all := NewCells(memory, func() { shortages++ }), make([]peer, peers)
	for i := range all {
		p := &all[i]
		p.inbox, p.outbox = NewInbox(&p.top), cells.NewOutbox(&p.top, &p.consumed, 0)
		p.inbox.Admit(0, memory)
	}
	read := func(p *peer) {
		arrivals, err := p.inbox.Take()
		if err != nil || !slices.EqualFunc(arrivals, p.queued, func(a Arrival, sent []byte) bool { return bytes.Equal(a.Record, sent) }) {
			t.Fatalf("%d records came for %d, or other ones (%v)", len(arrivals), len(p.queued), err)
		}
		p.consumed.Add(uint64(len(arrivals)))
		p.queued = nil
	}
	mostOverflow := 0
	for range 30 {
		for range 200 {
			p, record := &all[random.IntN(peers)], decoy(random)
			if p.outbox.Write(0, nil, record) {
				p.queued = append(p.queued, record)
			} else if len(p.queued) == 0 {
				t.Fatal("a peer with nothing in flight was refused")
			}
		}
		for range random.IntN(2 * peers) {
			read(&all[stopped+random.IntN(peers-stopped)])
		}
		mostOverflow = max(mostOverflow, cells.Overflow())
		cells.Trim()
		clear(memory[PoolSize+cells.Overflow():])
	}
	for i := range all {
		read(&all[i])
	}
	cells.Trim()
	if shortages == 0 || mostOverflow == 0 || cells.Overflow() != 0 || cells.pool.uncut != 0 {
		t.Errorf("after %d shortages and an overflow of %d, %d and %d bytes are left", shortages, mostOverflow, cells.pool.uncut, cells.Overflow())
	}
}

func TestRoomStaysVisibleAfterAnotherPeersSweep(t *testing.T) {
	var consumed atomic.Uint64
	cells, record := NewCells(make([]byte, CellsSize(2)), func() {}), make([]byte, MaxRecord)
	full := cells.NewOutbox(new(atomic.Uint64), &consumed, 0)
	for room := true; room; {
		room = full.Write(0, nil, record)
	}
	consumed.Store(uint64(full.inFlight))
	cells.NewOutbox(new(atomic.Uint64), new(atomic.Uint64), 0).Write(0, nil, nil)
	if full.Seen() == consumed.Load() {
		t.Error("a sender that was refused would sleep, though its peer has made room")
	}
}

func TestCorruptInboxIsAnError(t *testing.T) {
	const first = 1 << 32
	for name, spoil := range map[string]func(top *atomic.Uint64, cells []byte){
		"unknown sender": func(top *atomic.Uint64, _ []byte) { top.Store(2 * first) },
		"wild offset":    func(top *atomic.Uint64, _ []byte) { top.Store(first | 1<<30) },
		"wild length":    func(_ *atomic.Uint64, cells []byte) { binary.LittleEndian.PutUint32(cells[8:], 1<<31) },
		"cycle":          func(_ *atomic.Uint64, cells []byte) { binary.LittleEndian.PutUint64(cells, first) },
	} {
		var top atomic.Uint64
		cells, inbox := make([]byte, 4096), NewInbox(&top)
		inbox.Admit(0, cells)
		top.Store(first)
		spoil(&top, cells)
		if _, err := inbox.Take(); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
