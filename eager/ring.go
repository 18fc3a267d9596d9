package eager

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/tryst/tryst/internal/sys/cpu"
)

// A ring is memory of one receiver that all the senders of another node write packets
// into, from afar. The senders divide its slots with a RingCursor in their node's memory.
// The receiver polls them through a RingWindow, and reports the tail back. Positions count
// slots from the start of a loan.
//
// The bytes of a write may land in any order, so a packet proves by itself that it is whole.
// A free slot is filled with the word blank, and a byte's weight is its exclusive or with that.
// A packet's header holds the complement of the weight of all the rest (a Berger code). A byte
// that has not landed can only lower the weight or the complement, so the two add up exactly
// when none is missing.
//
// A byte that equals the blank's cannot be seen to land, and must not do so a lap late. So no
// line of a packet may begin with a blank word, and then each line is seen to have begun. The one
// assumption is that a device does not spread the bytes of one cache line over a round trip.
const (
	// RingSlots is the capacity of a ring.
	RingSlots = 128
	// MaxPacket is the size of a slot. It has room for a message of 1 KiB.
	MaxPacket = 18 * line
	// RingMemory is the size of a ring.
	RingMemory = RingSlots * MaxPacket
	// PacketHeader is the start of a packet that Seal fills in.
	PacketHeader = 8

	// blank is arbitrary, but unlike zero it is rare in messages.
	blank = 0xb7e1_5162_8aed_2a6b
	// The header's fields are, from the lowest bit: sender, number, length and complement.
	numberShift, lengthShift, complementShift = 16, 32, 44
	fullWeight                                = 1<<(64-complementShift) - 1
)

var blankSlot = bytes.Repeat([]byte{
	blank & 0xff, blank >> 8 & 0xff, blank >> 16 & 0xff, blank >> 24 & 0xff, blank >> 32 & 0xff, blank >> 40 & 0xff, blank >> 48 & 0xff, blank >> 56,
}, MaxPacket/8)

// RingOffset returns where in a ring's memory the slot at a position begins.
func RingOffset(position uint32) int { return int(position%RingSlots) * MaxPacket }

func wholeWords(length int) int { return (length + 7) &^ 7 }

func isBlank(word []byte) bool { return binary.LittleEndian.Uint64(word) == blank }

func lengthOf(header uint64) int {
	return int(header>>lengthShift) & (1<<(complementShift-lengthShift) - 1)
}

// weight leaves out the complement. The packet has whole words, and the blank has been taken out of header.
func weight(header uint64, packet []byte) int {
	return bits.OnesCount64(header&(1<<complementShift-1)) + cpu.SumBytes(packet[PacketHeader:], blank)
}

// Seal fills in the header of a packet, whose capacity reaches to a whole word, and returns how many
// bytes to write. It reports false for a packet that cannot go in a ring.
func Seal(packet []byte, sender, number uint16) (length int, ok bool) {
	if len(packet) > MaxPacket {
		return 0, false
	}
	header := uint64(sender) | uint64(number)<<numberShift | uint64(len(packet))<<lengthShift
	packet = packet[:wholeWords(len(packet))]
	for at := line; at < len(packet); at += line {
		if isBlank(packet[at:]) {
			return 0, false
		}
	}
	complement := fullWeight - weight(header, packet)
	binary.LittleEndian.PutUint64(packet, (header|uint64(complement)<<complementShift)^blank)
	return len(packet), true
}

// A RingWindow is the receiver's side of a ring. Packets are taken and released in any order,
// so a sender that stalls holds up the tail, but nobody's packets.
type RingWindow struct {
	memory []byte
	// Every slot before the tail has been released, and every slot before next has been taken.
	tail, next uint32
	beyond     int // slots after next that have been taken
	states     [RingSlots]slotState
}

type slotState uint8

const (
	slotOpen slotState = iota
	slotTaken
	slotReleased
)

// NewRingWindow makes a ring of memory, which is aligned like that of Word and has RingMemory bytes.
func NewRingWindow(memory []byte) RingWindow {
	for position := range uint32(RingSlots) {
		copy(memory[RingOffset(position):], blankSlot)
	}
	return RingWindow{memory: memory}
}

// Tail returns the position before which every packet has been released.
func (w *RingWindow) Tail() uint32 { return w.tail }

// Next returns the first position whose packet has not been taken.
func (w *RingWindow) Next() uint32 { return w.next }

// HasGap reports whether a packet after Next has been taken.
func (w *RingWindow) HasGap() bool { return w.beyond > 0 }

// Covers reports whether senders can have reserved everything up to end.
func (w *RingWindow) Covers(end uint32) bool { return end >= w.tail && end-w.tail <= RingSlots }

// Look returns the packet at a position from Next on, with its header, if all of it has landed and it
// has not been taken. Otherwise the packet is nil.
func (w *RingWindow) Look(position uint32) (packet []byte, sender, number uint16) {
	slot := w.memory[RingOffset(position):][:MaxPacket]
	// Landed bytes never change, so the plain loads that follow this one need no order.
	header := Word(slot, 0).Load() ^ blank
	length := lengthOf(header)
	if length < PacketHeader || length > MaxPacket || w.states[position%RingSlots] != slotOpen {
		return nil, 0, 0
	}
	// The last line is looked at first, since reading the others while they land would slow the writer.
	if isBlank(slot[(length-1)&^(line-1):]) || weight(header, slot[:wholeWords(length)])+int(header>>complementShift) != fullWeight {
		return nil, 0, 0
	}
	return slot[:length], uint16(header), uint16(header >> numberShift)
}

// Take notes that the packet which Look has returned is in use.
func (w *RingWindow) Take(position uint32) {
	w.states[position%RingSlots] = slotTaken
	for w.beyond++; w.beyond > 0 && w.states[w.next%RingSlots] != slotOpen; w.next++ {
		w.beyond--
	}
}

// Release gives back the slot of a packet that was taken, and reports whether the tail moved.
func (w *RingWindow) Release(position uint32) bool {
	slot := w.memory[RingOffset(position):][:MaxPacket]
	length := lengthOf(binary.LittleEndian.Uint64(slot) ^ blank)
	copy(slot, blankSlot[:min(max(wholeWords(length), line), MaxPacket)])
	w.states[position%RingSlots] = slotReleased
	before := w.tail
	for ; w.states[w.tail%RingSlots] == slotReleased; w.tail++ {
		w.states[w.tail%RingSlots] = slotOpen
	}
	return w.tail != before
}
