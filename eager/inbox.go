package eager

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
)

// keptArrivals bounds the room that an Inbox keeps once a burst is over.
const keptArrivals = 2 * MaxCellsInFlight

// An Arrival is a record in a sender's cell. It is valid until the receiver counts
// it as consumed.
type Arrival struct {
	Sender int
	Kind   uint32
	Record []byte
}

// An Inbox is a stack of cells that senders push and its owner takes whole.
type Inbox struct {
	top      *atomic.Uint64
	senders  [][]byte // their cells, by number
	arrivals []Arrival
}

// NewInbox returns the owner's end of the inbox in a word.
func NewInbox(top *atomic.Uint64) Inbox { return Inbox{top: top} }

// Admit lets a sender use the inbox, or with no cells ends that. Its cells must stay mapped for as
// long as any of them may be in the inbox, since other senders' cells are reached through them.
func (in *Inbox) Admit(sender int, cells []byte) {
	for len(in.senders) <= sender {
		in.senders = append(in.senders, nil)
	}
	in.senders[sender] = cells
}

// Ready reports whether a record has arrived.
func (in *Inbox) Ready() bool { return in.top.Load() != 0 }

// Take returns what has arrived, oldest first, in a slice that the next call reuses.
func (in *Inbox) Take() ([]Arrival, error) {
	if cap(in.arrivals) > max(keptArrivals, 4*len(in.arrivals)) {
		in.arrivals = nil
	}
	in.arrivals = in.arrivals[:0]
	for reference := in.top.Swap(0); reference != 0; {
		sender, offset := int(reference>>32)-1, int(uint32(reference))
		if sender < 0 || sender >= len(in.senders) || offset+cellHeader > len(in.senders[sender]) ||
			len(in.arrivals) == len(in.senders)*MaxCellsInFlight {
			return nil, ErrCorrupt
		}
		memory := in.senders[sender][offset:]
		length := int(binary.LittleEndian.Uint32(memory[8:]))
		if length > min(MaxRecord, len(memory)-cellHeader) {
			return nil, ErrCorrupt
		}
		in.arrivals = append(in.arrivals, Arrival{sender, binary.LittleEndian.Uint32(memory[12:]), memory[cellHeader:][:length]})
		reference = binary.LittleEndian.Uint64(memory)
	}
	slices.Reverse(in.arrivals)
	return in.arrivals, nil
}
