package eager

// A ring is memory of one receiver that all the senders of another node write
// packets into, from afar. Nothing in it but the packets is shared: the senders
// divide it with a RingCursor in their node's memory, each tells the receiver where
// it has written, and the receiver keeps a RingWindow and reports the tail back.
//
// Positions count cache lines from the start of a loan. A packet that passes the
// ring's end runs on into slack, so none is ever split.
const (
	// RingLines is the capacity of a ring.
	RingLines = 2048
	// MaxPacket is the longest packet in a ring.
	MaxPacket = 8<<10 + line
	// RingMemory is the size of a ring with its slack.
	RingMemory = RingLines*line + MaxPacket
)

func lines(length int) uint32 { return uint32((length + line - 1) / line) }

// RingOffset returns where in a ring's memory the packet at a position begins.
func RingOffset(position uint32) int { return int(position%RingLines) * line }

// A RingWindow is the receiver's account of a ring. Packets arrive in any order,
// so a sender that stalls holds up the tail, but nobody's packets.
type RingWindow struct {
	tail     uint32
	released [RingLines]bool // the lines from the tail on, by position modulo RingLines
}

// Tail returns the position before which every packet has been released.
func (w *RingWindow) Tail() uint32 { return w.tail }

// Covers reports whether senders can have reserved everything up to end.
func (w *RingWindow) Covers(end uint32) bool { return end >= w.tail && end-w.tail <= RingLines }

// Admits reports whether a sender can have reserved this packet, and nobody else
// has been seen to use its place.
func (w *RingWindow) Admits(position uint32, length int) bool {
	if length <= 0 || length > MaxPacket || position > lastPosition || !w.Covers(position) || !w.Covers(position+lines(length)) {
		return false
	}
	for i := range lines(length) {
		if w.released[(position+i)%RingLines] {
			return false
		}
	}
	return true
}

// Release gives back the place of an admitted packet, and reports whether the tail moved.
func (w *RingWindow) Release(position uint32, length int) bool {
	for i := range lines(length) {
		w.released[(position+i)%RingLines] = true
	}
	before := w.tail
	for ; w.released[w.tail%RingLines]; w.tail++ {
		w.released[w.tail%RingLines] = false
	}
	return w.tail != before
}
