package wire

import "time"

// Planned is the kind of every record of a planned channel. It has a ChannelHeader for its head.
const Planned Kind = 64

// IsPlanned reports whether record is of that kind.
func IsPlanned(record []byte) bool { return len(record) > 0 && Kind(record[0]) == Planned }

// A Step says what a ChannelHeader is for.
type Step uint8

// The comments name the fields of ChannelHeader that each step uses, besides Channel.
const (
	// From the sender.

	Whole     Step = iota // an untimed message, which is the body, or in place if there is none: Slot, Seq
	Part                  // the bytes before Offset are in place, and the body follows them: Slot, Seq, Time
	NeedSlots             // it has no buffer left

	// From the receiver.

	Freed // the body lists slots that may be filled again, in SlotSize bytes each

	// From either. These are an end's last record, and the other end answers with Shut.

	Shut // it takes no further part
	End  // likewise, and it has sent every message

	// Ack is about the link, and names no channel: Offset bytes of metered records have arrived.
	Ack
)

// Sizes of the parts of planned records.
const (
	WholeSize         = 16
	ChannelHeaderSize = 32
	SlotSize          = 2

	meteredBit = 0x80
)

// A ChannelHeader heads a record of a planned channel. That of a Whole ends after Seq.
type ChannelHeader struct {
	Step    Step
	Metered bool // the record counts towards an Ack
	Slot    uint16
	Channel uint32 // as the record's receiver numbers it
	Seq     uint64
	Time    time.Duration // by the clock of the record's sender; 0 if it was not read
	Offset  int
}

// Put encodes p in b and returns the part used.
func (p *ChannelHeader) Put(b *[ChannelHeaderSize]byte) []byte {
	step := uint64(p.Step)
	if p.Metered {
		step |= meteredBit
	}
	le.PutUint64(b[0:], firstWord(step, p.Slot, p.Channel))
	le.PutUint64(b[8:], p.Seq)
	if p.Step == Whole {
		return b[:WholeSize]
	}
	le.PutUint64(b[16:], uint64(p.Time))
	le.PutUint64(b[24:], uint64(p.Offset))
	return b[:]
}

// WholeWord is the first word of a Whole that is not metered. The second is seq.
func WholeWord(slot uint16, channel uint32) uint64 { return firstWord(uint64(Whole), slot, channel) }

// ParseWhole reports whether record is such a Whole, with channel and seq, and with which slot.
func ParseWhole(record []byte, channel uint32, seq uint64) (slot uint16, ok bool) {
	if len(record) < WholeSize {
		return 0, false
	}
	slot = le.Uint16(record[2:])
	return slot, le.Uint64(record) == WholeWord(slot, channel) && le.Uint64(record[8:]) == seq
}

func firstWord(step uint64, slot uint16, channel uint32) uint64 {
	return uint64(Planned) | step<<8 | uint64(slot)<<16 | uint64(channel)<<32
}

// Parse decodes the head of b into p. It returns the head's size, or 0 if there is
// none. Time and Offset are never negative.
func (p *ChannelHeader) Parse(b []byte) int {
	if len(b) < WholeSize {
		return 0
	}
	p.Step, p.Metered = Step(b[1]&^meteredBit), b[1]&meteredBit != 0
	p.Slot, p.Channel, p.Seq = le.Uint16(b[2:]), le.Uint32(b[4:]), le.Uint64(b[8:])
	if p.Step == Whole {
		p.Time, p.Offset = 0, 0
		return WholeSize
	}
	if len(b) < ChannelHeaderSize {
		return 0
	}
	if p.Time, p.Offset = time.Duration(le.Uint64(b[16:])), int(le.Uint64(b[24:])); p.Time < 0 || p.Offset < 0 {
		return 0
	}
	return ChannelHeaderSize
}
