package shm

import (
	"encoding/binary"
	"errors"
	"net"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
	"github.com/tryst/tryst/internal/wire"
)

// fuzzCluster returns a maker of clusters whose nodes share an arena, with a block in it.
func fuzzCluster(f *testing.F) (newCluster func(*testing.T) *transporttest.Cluster, block []byte) {
	memory, err := arena.New()
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = memory.Close() })
	if block, err = memory.Alloc(4096); err != nil {
		f.Fatal(err)
	}
	return func(t *testing.T) *transporttest.Cluster {
		return transporttest.NewCluster(t, func(host transport.Host) (transport.Transport, error) { return Open(host, memory, 2) })
	}, block
}

// A checkedReceiver holds a link to its contract.
type checkedReceiver struct {
	transport.Receiver
	t    *testing.T
	down bool
}

func (r *checkedReceiver) Deliver(record []byte) bool {
	if r.down || len(record) > eager.MaxRecord {
		r.t.Errorf("a record of %d bytes, on a link that is down: %v", len(record), r.down)
	}
	return true
}

func (r *checkedReceiver) Down(err error) {
	if r.down || err == nil {
		r.t.Errorf("Down(%v), on a link that is down: %v", err, r.down)
	}
	r.down = true
}

func startChecked(t *testing.T, l transport.Link) *link {
	if err := l.Start(&checkedReceiver{t: t}); err != nil {
		t.Fatal(err)
	}
	return l.(*link)
}

// FuzzGreeting has a peer send any greeting, with any number of files of any size.
func FuzzGreeting(f *testing.F) {
	for _, g := range []greeting{{Slots: 2, YourSlot: 1}, {Slots: 2, YourSlot: 2}, {Slots: 3}, {Slots: maxSlots + 1}} {
		message, _ := binary.Append(nil, binary.LittleEndian, g)
		for files := range uint8(4) {
			f.Add(message, files, uint32(segmentSize(2)))
		}
	}
	newCluster, _ := fuzzCluster(f)
	f.Fuzz(func(t *testing.T, message []byte, files uint8, size uint32) {
		node := newCluster(t).Add()
		conn := greeted(t, message, int(files%4), int(size))
		before := openFiles(t)
		if l, err := node.Transport.Join(conn, 1); err == nil {
			// Touching memory that the file lacks would be fatal.
			peer := startChecked(t, l).peer
			peer.memory[len(peer.memory)-1]++
			l.Send([]byte("head"), nil)
			l.Flush()
			l.Fence()
			l.Close()
			node.Check() // a started link keeps its socket until it finds the peer gone
		}
		if after := openFiles(t); after != before {
			t.Errorf("%d descriptors are left open", after-before)
		}
	})
}

// greeted returns a connection whose other end has sent a message and some files.
func greeted(t *testing.T, message []byte, files, size int) net.Conn {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	file, fileErr := arena.NewFile("fuzz", size)
	if err := errors.Join(err, fileErr); err != nil {
		t.Fatal(err)
	}
	defer unix.Close(file)
	near := os.NewFile(uintptr(fds[0]), "socket")
	defer near.Close()
	conn, err := net.FileConn(near)
	sendErr := unix.Sendmsg(fds[1], message, unix.UnixRights(slices.Repeat([]int{file}, files)...), nil, 0)
	if err := errors.Join(err, sendErr, unix.Shutdown(fds[1], unix.SHUT_WR)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = conn.Close(), unix.Close(fds[1]) })
	return conn
}

func openFiles(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

// The steps of FuzzSharedMemory. Each is a byte, a byte for its place or kind, and a word.
const (
	stepRecords = iota
	stepCell
	stepScribble
	stepPoll
	memorySteps

	stepSize = 10
)

// FuzzSharedMemory has the ends of a link send cells of any kind, and write anything
// on the words of their segments that mean something, in the midst of traffic.
func FuzzSharedMemory(f *testing.F) {
	step := func(op, where byte, word uint64) []byte {
		return binary.LittleEndian.AppendUint64([]byte{op, where}, word)
	}
	poll := slices.Concat(step(stepPoll, 0, 0), step(memorySteps+stepPoll, 0, 0))
	lend := slices.Concat(step(stepRecords, 2*hotCells, 8), poll, poll, poll, step(stepRecords, 4, 600))
	for where := range byte(16) {
		f.Add(slices.Concat(lend, step(stepCell, where, 1), poll, lend))
		f.Add(slices.Concat(lend, step(memorySteps+stepScribble, where, 1<<32), poll, lend))
	}
	newCluster, _ := fuzzCluster(f)
	body := make([]byte, eager.MaxBody)
	f.Fuzz(func(t *testing.T, input []byte) {
		c := newCluster(t)
		x, y := c.Join(c.Add(), c.Add())
		links := [...]*link{startChecked(t, x.Link), startChecked(t, y.Link)}
		for input = input[:min(len(input), 64*stepSize)]; len(input) >= stepSize; input = input[stepSize:] {
			l, where, word := links[input[0]/memorySteps%2], int(input[1]), binary.LittleEndian.Uint64(input[2:])
			switch input[0] % memorySteps {
			case stepRecords:
				for range where % 64 {
					l.Send(body[:wire.EnvelopeSize], body[:word%(eager.MaxBody+1)])
				}
			case stepCell:
				l.sendCell(uint32(where%8), input[2:][:(4+where/8)%9], nil)
			case stepScribble:
				places := meaningfulWords(l.t.own)
				eager.Word(l.t.own.memory, places[where%len(places)]).Store(word)
			case stepPoll:
				l.t.Poll()
				l.t.Arm()
			}
		}
		for _, l := range links {
			if !l.Fence() {
				t.Error("a link with nothing exposed cannot be fenced")
			}
		}
	})
}

func meaningfulWords(s segment) []int {
	cells, lanes := cellsAt(s.slots), laneAt(s.slots, 0)
	return []int{
		armedAt, inboxAt, slotsAt, slotsAt + 8, slotsAt + eager.Apart, slotsAt + eager.Apart + 8,
		cells, cells + 8, cells + 16, cells + 128, cells + 136, cells + 144,
		lanes, lanes + eager.Apart, lanes + eager.Apart + 64, lanes + eager.Apart + 640,
	}
}

// FuzzMappedRegion has a peer name any part of its arena, real or not.
func FuzzMappedRegion(f *testing.F) {
	f.Add(uint64(0), uint64(0), false)
	f.Add(uint64(1<<64-1), uint64(0), true)
	f.Add(uint64(0), uint64(1<<fieldBits), true)
	f.Add(uint64(arena.Granule), uint64(fieldMask), false)
	newCluster, block := fuzzCluster(f)
	f.Fuzz(func(t *testing.T, addressChange, keyChange uint64, write bool) {
		a, b := newCluster(t).Pair()
		m := transport.Move{Write: write, Local: make([]byte, len(block)), Remote: b.Expose(block, true)}
		m.Remote.Addr ^= addressChange
		m.Remote.Key ^= keyChange &^ mappedKey // any other key names this process's own memory
		outcome := a.Link.Move(&m)
		if m.Done > len(m.Local) || (outcome == transport.Finished) != (m.Done == len(m.Local)) ||
			addressChange|keyChange == 0 && outcome != transport.Finished {
			t.Errorf("outcome %d, after %d of %d bytes", outcome, m.Done, len(m.Local))
		}
	})
}
