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
	dozes  bool // it is the read that ends a doze
}

// A sendQueue mirrors a queue pair's. Requests are numbered in order, and
// retired ≤ posted ≤ queued ≤ retired + sendDepth.
type sendQueue struct {
	entries                 [sendDepth]request
	retired, posted, queued uint64
	unposted                []cgo.Work
	open                    *slot // of the last unposted packet, which can take more records
	maxInline               int
	numbered                uint16 // packets that have been posted; it wraps
	// afterWrite says that the next packet must be a SEND. Only a completion at the peer is
	// sure to follow the bytes of an earlier write to memory with relaxed ordering.
	afterWrite bool
	signalling

	heldRequests, heldSlots int
	unconfirmed             int    // packets of records that the peer's device has not acknowledged
	packets                 uint64 // ever
	sentPackets, credited   uint32 // of records, ever; they wrap
	movingBytes             int
}

func (l *link) Send(head, body []byte) bool {
	room := l.newRecord(len(head) + len(body))
	if room == nil {
		return false
	}
	copy(room, head)
	copy(room[len(head):], body)
	return true
}

// newRecord adds a record to the open packet, or to a new one, and returns its bytes, or nil.
func (l *link) newRecord(size int) []byte {
	if l.err != nil || size > transport.MinRecord {
		return nil
	}
	if !l.fits(lengthSize + size) {
		if l.sentPackets-l.credited == packetWindow || !l.openPacket() {
			l.Flush()
			return nil
		}
		l.sentPackets++
		l.unconfirmed++
		l.askForRing()
	}
	room := l.extend(lengthSize + size)
	binary.LittleEndian.PutUint32(room, uint32(size))
	l.entries[(l.queued-1)%sendDepth].records++
	return room[lengthSize:]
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
	if !l.peerStarted && l.packets == earlyPackets {
		return false
	}
	var s *slot
	if l.hasRoom() {
		s = l.adapter.pool.take(&l.heldSlots)
	}
	if s == nil {
		l.adapter.signalAll()
		return false
	}
	l.push(request{slot: s}, cgo.Work{Op: cgo.Send, Buffer: cgo.Buffer{Addr: s.addr, Length: headerSize, Key: s.key}})
	l.packets++
	return true
}

// hasRoom leaves a place for the trial, which stays in the queue until a later completion.
func (l *link) hasRoom() bool {
	return l.heldRequests < l.adapter.depth-1 && l.adapter.requests.allows(l.heldRequests)
}

// push queues a request, for which there is room.
func (l *link) push(r request, work cgo.Work) {
	l.adapter.requests.take(&l.heldRequests)
	work.ID = l.queued
	l.entries[l.queued%sendDepth] = r
	l.queued++
	l.unposted = append(l.unposted, work)
	l.open = r.slot
	if r.move != nil {
		l.adapter.moves++
	}
}

func (l *link) Flush() {
	if l.err != nil {
		return
	}
	if l.owed != 0 {
		l.writeControls()
	}
	batch := l.unposted
	if len(batch) == 0 {
		return
	}
	l.unposted, l.open = batch[:0], nil
	l.planSignal(batch)
	for i := range batch {
		work, r := &batch[i], &l.entries[batch[i].ID%sendDepth]
		if r.slot != nil {
			l.address(work, r.slot.bytes[:work.Length], r.records)
		} else if r.move != nil && work.Op == cgo.Write {
			l.afterWrite = true
		}
	}
	l.adapter.counts.workRequests += uint64(len(batch))
	l.posted = l.queued
	if err := l.pair.Post(batch); err != nil {
		l.postFailed(err)
		return
	}
	for i := range batch {
		if r := &l.entries[batch[i].ID%sendDepth]; batch[i].Inline && r.slot != nil {
			l.adapter.pool.give(r.slot, &l.heldSlots)
			r.slot = nil
		}
	}
}

// postFailed breaks the link without a signal, whose completion would vouch for requests that the device never got.
func (l *link) postFailed(err error) {
	l.giveRoom()
	l.fail(err)
}

// address numbers a packet, and chooses its way.
func (l *link) address(work *cgo.Work, packet []byte, records int) {
	number, counts := l.numbered, &l.adapter.counts
	l.numbered++
	if wakes := l.doze.mustWake(l.numbered); !wakes && !l.afterWrite && records > 0 && l.aimAtRing(work, packet, number) {
		counts.recordsByRing += uint64(records)
	} else {
		binary.LittleEndian.PutUint64(packet, uint64(number)|uint64(l.doze.answered)<<16)
		counts.recordsBySend += uint64(records)
		l.afterWrite = false
	}
	work.Inline = int(work.Length) <= l.maxInline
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
		if r.move != nil {
			a.moves--
		}
		if r.dozes && succeeded {
			l.doze.confirm()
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
// a place for it, in a receive slot or in a ring.
func (l *link) Drained() bool {
	if l.unconfirmed > 0 {
		l.Flush()
		l.signal()
		l.adapter.harvestAll()
	}
	return l.unconfirmed == 0
}
