package rdma

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/transport"
)

// FuzzHello checks that no peer can make a rank ask its device for an impossible path.
func FuzzHello(f *testing.F) {
	ours := infiniBandHello()
	seed, _ := binary.Append(nil, binary.LittleEndian, ours)
	f.Add(seed)
	f.Add(bytes.Repeat([]byte{0xff}, len(seed)))
	f.Fuzz(func(t *testing.T, input []byte) {
		var theirs hello
		if _, err := binary.Decode(input, binary.LittleEndian, &theirs); err != nil {
			return
		}
		path, err := negotiate(ours, theirs)
		if err != nil {
			return
		}
		switch {
		case !slices.Contains([]int{256, 512, 1024, 2048, 4096}, path.MTU), path.Pair >= numberLimit, path.RecvPSN >= numberLimit,
			path.ReadsOut < 1, path.ReadsOut > int(ours.ReadsOut), path.ReadsIn < 1, path.ReadsIn > int(ours.ReadsIn),
			theirs.MaxMessage < slotSize:
			t.Errorf("%+v gave %+v", theirs, path)
		}
	})
}

// FuzzPacket checks that the records cut from a packet are all of it, and no more.
func FuzzPacket(f *testing.F) {
	f.Add([]byte("\x03\x00\x00\x00abc\x00\x00\x00\x00"))
	f.Add([]byte("\x04\x00\x00\x00abc"))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		var again []byte
		rest := packet
		for {
			record, after, ok := cutRecord(rest)
			if !ok {
				break
			}
			if rest = after; cap(record) != len(record) {
				t.Error("a record reaches into the next")
			}
			again = append(binary.LittleEndian.AppendUint32(again, uint32(len(record))), record...)
		}
		if again = append(again, rest...); !bytes.Equal(again, packet) {
			t.Errorf("%x came back as %x", packet, again)
		}
	})
}

// A recordReader reads all of each record, which is fatal if its ring is gone.
type recordReader struct{ transport.Receiver }

func (recordReader) Deliver(record []byte) bool { return bytes.Count(record, []byte{0}) >= 0 }

// These two let a link fail.
type (
	deafHost        struct{ transport.Host }
	unconnectedPair struct{ cgo.Pair }
)

func (deafHost) Unwatch(int)         {}
func (deafHost) Wake()               {}
func (unconnectedPair) Break() error { return nil }

// The steps of FuzzRings. Each is a byte for itself, one for the link, and three arguments.
const (
	stepControl     = iota // by SEND: kind, value, and loan and node
	stepRingControl        // in the ring: kind, value and position
	stepRingRecord         // length, the length that it claims, and position
	stepRecall             // of the link's loan, by the rank itself
	stepWrite              // by the rank itself, to the ring that it has been granted
	ringSteps

	ringStepSize = 5
)

// FuzzRings has three peers send any control messages, and write any packets in rings. The rank
// must keep to its budget, write only within what it was granted, and free every ring.
func FuzzRings(f *testing.F) {
	lend := []byte{stepControl, 0, byte(wantControl), 0, 1, stepControl, 1, byte(wantControl), 0, 1, stepControl, 2, byte(wantControl), 0, 2}
	use := []byte{stepRingRecord, 0, 100, 100, 0, stepControl, 0, byte(grantControl), 0, 1, stepWrite, 0, 9, 0, 0, stepRecall, 0, 0, 0, 0}
	for kind := range byte(controlKinds + 1) {
		f.Add(slices.Concat(lend, use, []byte{stepControl, 1, kind, 2, 1, stepRingControl, 0, kind, 2, 0}, lend))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		needDevice(t)
		opened, _, err := findPort("")
		must(t, err)
		device := newStrictDevice(t, opened)
		a := &adapter{host: deafHost{}, device: device, lender: lender{name: 1, budget: 2}}
		defer func() { must(t, errors.Join(a.mailboxes.close(device), device.Close())) }()
		var links [3]*link
		for i := range links {
			links[i] = &link{adapter: a, receiver: recordReader{}, pair: unconnectedPair{}}
			links[i].borrowed.cursor, links[i].borrowed.asked = eager.FindRing(make([]byte, 256), 1)
			a.mailboxes.take(device, &links[i].doze)
		}
		rings := func() int { return len(device.regions) - 1 }
		for input = input[:min(len(input), 64*ringStepSize)]; len(input) >= ringStepSize; input = input[ringStepSize:] {
			l := links[int(input[1])%len(links)]
			if !l.deaf {
				takeRingStep(t, l, input[0]%ringSteps, input[2:])
			}
			if l.deaf {
				l.leaveLoan()
			}
			if loans := len(a.lender.loans); loans > a.lender.budget || loans != rings() || len(a.telling) > len(links) {
				t.Fatalf("%d loans, %d registrations, and %d links with control messages", loans, rings(), len(a.telling))
			}
		}
		for _, l := range links {
			l.leaveLoan()
		}
		if rings() != 0 {
			t.Errorf("%d rings outlive their senders", rings())
		}
	})
}

func takeRingStep(t *testing.T, l *link, step byte, args []byte) {
	a, packet := l.adapter, make([]byte, headerSize+controlSize, slotSize)
	value := uint32(int8(args[1])) // small, or close to unknownEnd
	control{value: value, loan: uint32(args[2]), node: uint64(args[2]), address: uint64(int8(args[1])) << 10}.put(packet[headerSize:], controlKind(args[0]%8))
	switch loan := l.lent.loan; step {
	case stepRecall:
		if loan != nil && !loan.recalled {
			loan.recall()
		}
	case stepWrite:
		var work cgo.Work
		if l.aimAtRing(&work, packet[:headerSize+32*int(args[0])], 0) &&
			(work.RemoteAddr < l.borrowed.address || work.RemoteAddr-l.borrowed.address+uint64(work.Length) > eager.RingMemory) {
			t.Errorf("a write of %d bytes at %#x, for a ring at %#x", work.Length, work.RemoteAddr, l.borrowed.address)
		}
	case stepControl:
		binary.LittleEndian.PutUint16(packet, l.arrived)
		a.arrive(l, packet, noSlot)
	case stepRingRecord:
		packet = append(binary.LittleEndian.AppendUint32(packet[:headerSize], uint32(args[1])), make([]byte, args[0])...)
		fallthrough
	case stepRingControl:
		if length, ok := eager.Seal(packet, uint16(l.lent.member), l.arrived); ok && loan != nil && loan.slab != nil {
			copy(loan.slab.bytes[eager.RingOffset(loan.window.Tail()+uint32(args[2])):], packet[:length])
		}
	}
	a.sweepAll()
	a.deliver(true)
}
