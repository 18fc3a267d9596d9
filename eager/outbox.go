package eager

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
)

const (
	// MaxCellsInFlight bounds the cells that one peer has not consumed.
	MaxCellsInFlight = 256
	// maxBytesInFlight bounds their size, except in a Burst, which comes from the overflow.
	maxBytesInFlight = 128 << 10
)

// An Outbox is a sender's end of its way into one peer's Inbox.
type Outbox struct {
	cells    *Cells
	inbox    *atomic.Uint64
	consumed *atomic.Uint64 // counted up by the peer
	sender   uint64

	oldest, newest  *cell // in flight
	inFlight, bytes int
	collected       uint64
	seen            uint64 // collected, as of the last Write; a sweep for another peer does not count
	active          bool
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
	if o.inFlight == MaxCellsInFlight {
		return false
	}
	c := o.cells.take(class, o.inFlight, maxBytesInFlight-o.bytes)
	if c == nil {
		return false
	}
	o.track(c)

	memory := o.cells.memory[c.offset:]
	binary.LittleEndian.PutUint32(memory[8:], uint32(length))
	binary.LittleEndian.PutUint32(memory[12:], kind)
	copy(memory[cellHeader:], head)
	copy(memory[cellHeader+len(head):], body)
	for reference := (o.sender+1)<<32 | uint64(c.offset); ; {
		previous := o.inbox.Load()
		binary.LittleEndian.PutUint64(memory, previous)
		if o.inbox.CompareAndSwap(previous, reference) {
			return true
		}
	}
}

func (o *Outbox) track(c *cell) {
	if o.inFlight == 0 {
		o.oldest = c
	} else {
		o.newest.next = c
	}
	o.newest, c.inFlight = c, true
	o.inFlight++
	o.bytes += cellSizes[c.class]
	if !o.active {
		o.active, o.cells.active = true, append(o.cells.active, o)
	}
}

// Seen returns how many cells the peer had consumed when Write last looked.
func (o *Outbox) Seen() uint64 { return o.seen }

func (o *Outbox) collect() {
	if o.inFlight > 0 {
		o.reclaim(int(min(o.consumed.Load()-o.collected, uint64(o.inFlight))))
	}
}

func (o *Outbox) reclaim(n int) {
	for range n {
		c := o.oldest
		o.oldest, o.bytes = c.next, o.bytes-cellSizes[c.class]
		o.cells.put(c)
	}
	o.inFlight -= n
	o.collected += uint64(n)
}

// Abandon takes back the cells of a peer that will never look at its inbox again. Until then
// they may not change, as the cells of other senders are reached through them.
// The Cells then keep nothing of o.
func (o *Outbox) Abandon() {
	o.reclaim(o.inFlight)
	o.active, o.cells.active = false, slices.DeleteFunc(o.cells.active, func(other *Outbox) bool { return other == o })
}
