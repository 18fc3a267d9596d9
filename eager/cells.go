package eager

import (
	"encoding/binary"
	"sync/atomic"
)

// A cell is the reference of the cell published before it, its record's length, a
// kind, and the record.
const cellHeader = 16

var cellSizes = [...]int{128, 512, 2<<10 + Apart, 8<<10 + Apart, MaxBody + Apart}

const (
	// sharedCells is the memory that a sender spends on whichever peers are busy.
	// Beyond it a peer gets a new cell only when it has none, so that one that
	// has stopped reading cannot hold up the others.
	sharedCells  = 512 << 10
	cellsPerPeer = 128 + 512 + 2<<10 + 8<<10 + MaxBody + 3*Apart

	// MaxCellsInFlight and maxBytesInFlight bound what one peer has not consumed.
	MaxCellsInFlight = 256
	maxBytesInFlight = 128 << 10
)

// CellsSize returns the address space that a sender's cells may need. Only what is
// in use at the same time is ever touched.
func CellsSize(peers int) int { return sharedCells + peers*cellsPerPeer }

type cell struct {
	offset uint32
	class  uint8
}

// Cells is a sender's supply of cells, for all its peers.
type Cells struct {
	memory []byte
	carved int
	free   [len(cellSizes)][]uint32
	active []*Outbox // those that may have cells in flight
}

// NewCells uses memory of CellsSize.
func NewCells(memory []byte) *Cells { return &Cells{memory: memory} }

// take returns a cell; needy says that the peer must not be refused.
func (c *Cells) take(class int, needy bool) (offset uint32, ok bool) {
	if len(c.free[class]) == 0 {
		c.sweep()
	}
	if free := c.free[class]; len(free) > 0 {
		c.free[class] = free[:len(free)-1]
		return free[len(free)-1], true
	}
	end := c.carved + cellSizes[class]
	if end > len(c.memory) || end > sharedCells && !needy {
		return 0, false
	}
	offset, c.carved = uint32(c.carved), end
	return offset, true
}

// sweep collects the cells that any peer has finished with.
func (c *Cells) sweep() {
	kept := c.active[:0]
	for _, o := range c.active {
		o.collect()
		if o.active = len(o.inFlight) > 0; o.active {
			kept = append(kept, o)
		}
	}
	c.active = kept
}

// An Outbox is a sender's end of its way into one peer's Inbox.
type Outbox struct {
	cells    *Cells
	inbox    *atomic.Uint64
	consumed *atomic.Uint64 // counted up by the peer
	sender   uint64

	inFlight  []cell // oldest first
	bytes     int
	collected uint64
	seen      uint64 // collected, as of the last Write; a sweep for another peer does not count
	active    bool
}

// NewOutbox returns a way into the inbox, whose owner knows this sender by a number.
func (c *Cells) NewOutbox(inbox, consumed *atomic.Uint64, sender int) *Outbox {
	return &Outbox{cells: c, inbox: inbox, consumed: consumed, sender: uint64(sender)}
}

// Write publishes a record of a kind that means nothing here, and reports false if
// there is no room. Its last store is ordered before later loads.
func (o *Outbox) Write(kind uint32, head, body []byte) bool {
	length, class := len(head)+len(body), 0
	for cellSizes[class] < cellHeader+length {
		class++
	}
	o.collect()
	o.seen = o.collected
	if len(o.inFlight) == MaxCellsInFlight || o.bytes+cellSizes[class] > maxBytesInFlight {
		return false
	}
	offset, ok := o.cells.take(class, len(o.inFlight) == 0)
	if !ok {
		return false
	}
	o.inFlight = append(o.inFlight, cell{offset, uint8(class)})
	o.bytes += cellSizes[class]
	if !o.active {
		o.active, o.cells.active = true, append(o.cells.active, o)
	}

	memory := o.cells.memory[offset:]
	binary.LittleEndian.PutUint32(memory[8:], uint32(length))
	binary.LittleEndian.PutUint32(memory[12:], kind)
	copy(memory[cellHeader:], head)
	copy(memory[cellHeader+len(head):], body)
	for reference := (o.sender+1)<<32 | uint64(offset); ; {
		previous := o.inbox.Load()
		binary.LittleEndian.PutUint64(memory, previous)
		if o.inbox.CompareAndSwap(previous, reference) {
			return true
		}
	}
}

// Seen returns how many cells the peer had consumed when Write last looked.
func (o *Outbox) Seen() uint64 { return o.seen }

func (o *Outbox) collect() {
	if len(o.inFlight) > 0 {
		o.reclaim(int(min(o.consumed.Load()-o.collected, uint64(len(o.inFlight)))))
	}
}

func (o *Outbox) reclaim(n int) {
	for _, c := range o.inFlight[:n] {
		o.cells.free[c.class] = append(o.cells.free[c.class], c.offset)
		o.bytes -= cellSizes[c.class]
	}
	o.inFlight = o.inFlight[:copy(o.inFlight, o.inFlight[n:])]
	o.collected += uint64(n)
}

// Abandon takes back the cells of a peer that will never look at its inbox again.
func (o *Outbox) Abandon() { o.reclaim(len(o.inFlight)) }
