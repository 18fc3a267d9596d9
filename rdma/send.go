package rdma

import (
	"encoding/binary"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport"
)

// A request is what a work request holds until it completes.
type request struct {
	records int   // in a packet, not counting control messages
	slot    *slot // of a packet, unless the device has copied it

	move   *transport.Move // it is a piece of this
	memory *registration
	length int
	last   bool
}

// A sendQueue mirrors a queue pair's. Requests are numbered in order, and
// retired ≤ posted ≤ queued ≤ retired + sendDepth.
type sendQueue struct {
	entries                 [sendDepth]request
	retired, posted, queued uint64
	unposted                []cgo.Work
	open                    *slot // of the last unposted packet, which can take more records
	maxInline               int

	heldRequests, heldSlots int
	unconfirmed             int    // packets of records that the peer's device has not acknowledged
	packets                 uint64 // ever
	sentPackets, credited   uint32 // of records, ever; they wrap
	movingBytes             int
}

func (l *link) Send(head, body []byte) bool {
	size := len(head) + len(body)
	if l.err != nil || size > transport.MinRecord {
		return false
	}
	if !l.fits(lengthSize + size) {
		if l.sentPackets-l.credited == packetWindow || !l.openPacket() {
			l.Flush() // room comes only from completions
			return false
		}
		l.sentPackets++
		l.unconfirmed++
		l.askForRing()
	}
	room := l.extend(lengthSize + size)
	binary.LittleEndian.PutUint32(room, uint32(size))
	copy(room[lengthSize:], head)
	copy(room[lengthSize+len(head):], body)
	l.entries[(l.queued-1)%sendDepth].records++
	return true
}

// fits reports whether a packet is open, with room for size bytes.
func (l *link) fits(size int) bool {
	return l.open != nil && int(l.unposted[len(l.unposted)-1].Length)+size <= slotSize
}

// extend returns the next size bytes of the open packet.
func (l *link) extend(size int) []byte {
	packet := &l.unposted[len(l.unposted)-1]
	packet.Length += uint32(size)
	return l.open.bytes[int(packet.Length)-size : packet.Length]
}

func (l *link) openPacket() bool {
	if !l.hasRoom() || !l.peerStarted && l.packets == earlyPackets {
		return false
	}
	s := l.adapter.pool.take(&l.heldSlots)
	if s == nil {
		return false
	}
	l.push(request{slot: s}, cgo.Work{Op: cgo.Send, Buffer: cgo.Buffer{Addr: s.addr, Key: s.key}})
	l.packets++
	return true
}

// hasRoom leaves a place for the trial, which stays in the queue until a later completion.
func (l *link) hasRoom() bool {
	return l.heldRequests < sendDepth-1 && l.adapter.requests.allows(l.heldRequests)
}

// push queues a request, for which there is room.
func (l *link) push(r request, work cgo.Work) {
	l.adapter.requests.take(&l.heldRequests)
	work.ID = l.queued
	l.entries[l.queued%sendDepth] = r
	l.queued++
	l.unposted = append(l.unposted, work)
	l.open = r.slot
}

// Flush signals only the last request of a batch. Its completion retires the
// others, so nothing that was posted waits on later traffic to be reclaimed.
func (l *link) Flush() {
	if l.err != nil {
		return
	}
	if l.owed != 0 {
		l.writeControls()
	}
	batch, counts := l.unposted, &l.adapter.counts
	if len(batch) == 0 {
		return
	}
	l.unposted, l.open = batch[:0], nil
	for i := range batch {
		work, r := &batch[i], &l.entries[batch[i].ID%sendDepth]
		work.Inline = r.slot != nil && int(work.Length) <= l.maxInline
		if r.records > 0 && l.aimAtRing(work) {
			counts.recordsByRing += uint64(r.records)
		} else {
			counts.recordsBySend += uint64(r.records)
		}
	}
	counts.workRequests += uint64(len(batch))
	batch[len(batch)-1].Signaled = true
	l.posted = l.queued
	if err := l.pair.Post(batch); err != nil {
		l.fail(err)
		return
	}
	for i := range batch {
		if batch[i].Inline {
			r := &l.entries[batch[i].ID%sendDepth]
			l.adapter.pool.give(r.slot, &l.heldSlots)
			r.slot = nil
		}
	}
}

// retire frees the requests before end, which the device has finished with.
func (l *link) retire(end uint64, succeeded bool) {
	a := l.adapter
	for ; l.retired < end; l.retired++ {
		r := &l.entries[l.retired%sendDepth]
		a.requests.give(&l.heldRequests)
		if r.slot != nil {
			a.pool.give(r.slot, &l.heldSlots)
		}
		if r.records > 0 && succeeded {
			l.unconfirmed--
		}
		if r.memory != nil {
			a.registry.release(r.memory)
			l.movingBytes -= r.length
		}
		if r.last && succeeded {
			a.finished = append(a.finished, finishedMove{l, r.move})
		}
		*r = request{}
	}
}

// Buffered is false, as Flush posts every packet.
func (l *link) Buffered() bool { return false }

// Drained relies on the peer's device acknowledging a packet only once it has
// taken a receive slot for it.
func (l *link) Drained() bool {
	if l.unconfirmed > 0 {
		l.Flush()
		l.adapter.harvestAll()
	}
	return l.unconfirmed == 0
}
