package rdma

// A write to a ring makes no completion, so it cannot wake its receiver. Before a rank sleeps it
// therefore dozes: it writes a new bell into the mailbox of each sender that has a ring, and then
// reads from there how many packets the sender has numbered. A sender stores that count before it
// loads the bell. So each packet is either counted, and the rank looks again until it has come, or
// its sender sees the bell, and answers it with a SEND. No step needs the sender to be running.

import (
	"sync/atomic"
	"time"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/eager"
)

// A mailbox has four words. The first two are what the peer writes and reads, and the others are
// where this end's own write comes from and its read goes to.
const (
	bellAt = 8 * iota
	countAt
	peerBellAt
	peerCountAt
	mailboxSize
)

const (
	// mailboxSlots has mailboxes for some 2,000 links. Further ones use no rings.
	mailboxSlots = 8
	// A packet that is counted and has not come is looked for after this long, and then ever less often.
	firstRecheck, lastRecheck = 100 * time.Microsecond, 100 * time.Millisecond
)

type mailboxes struct {
	slab *slab // nil until a link needs one
	free []int // offsets in it
	asks uint  // for the slab
}

// take gives d a mailbox, unless it has one, and reports whether it has one now.
func (m *mailboxes) take(device cgo.Device, d *doze) bool {
	if m.slab == nil {
		// Memory that has been refused is asked for ever less often.
		if m.asks++; m.asks&(m.asks-1) != 0 {
			return false
		}
		var err error
		if m.slab, err = newSlab(device, mailboxSlots, cgo.LocalWrite|cgo.RemoteRead|cgo.RemoteWrite); err != nil {
			return false
		}
		for offset := 0; offset < len(m.slab.bytes); offset += mailboxSize {
			m.free = append(m.free, offset)
		}
	}
	if last := len(m.free) - 1; d.mailbox == nil && last >= 0 {
		d.offset, m.free = m.free[last], m.free[:last]
		d.mailbox, d.addr = m.slab.bytes[d.offset:][:mailboxSize], m.slab.memory.Addr+uint64(d.offset)
		clear(d.mailbox)
	}
	return d.mailbox != nil
}

// give takes back the mailbox of a link that is fenced.
func (m *mailboxes) give(d *doze) {
	if d.mailbox != nil {
		m.free, d.mailbox = append(m.free, d.offset), nil
	}
}

func (m *mailboxes) close(device cgo.Device) error {
	if m.slab == nil {
		return nil
	}
	return m.slab.close(device)
}

// A doze is a link's part in that, as a sender and as a receiver.
type doze struct {
	mailbox []byte // nil without one
	offset  int
	addr    uint64

	answered uint8 // the last bell that this end has seen

	peerAddr uint64 // of the peer's mailbox
	peerKey  uint32
	bell     uint8  // the last one that this end has written
	asleep   bool   // the peer has not answered it
	written  bool   // it is posted, and the read is not
	reading  bool   // the peer's count is on its way
	due      uint16 // that count
	recheck  time.Duration
}

func (d *doze) word(offset int) *atomic.Uint64 { return eager.Word(d.mailbox, offset) }

// mustWake publishes the count of packets, and reports whether the last of them must be a SEND.
func (d *doze) mustWake(count uint16) bool {
	if d.mailbox == nil {
		return false
	}
	d.word(countAt).Store(uint64(count))
	bell := uint8(d.word(bellAt).Load())
	if bell == d.answered {
		return false
	}
	d.answered = bell
	return true
}

// hear notes the bell that a SEND answers.
func (d *doze) hear(bell uint8) { d.asleep = d.asleep && bell != d.bell }

// confirm follows the read. If that met a store and was torn, the sender has seen the bell.
func (d *doze) confirm() {
	d.reading, d.due, d.recheck = false, uint16(d.word(peerCountAt).Load()), firstRecheck
}

// doze makes sure that a packet in a ring cannot go unnoticed. The rings have just been swept.
func (a *adapter) doze() {
	for _, n := range a.lender.loans {
		for _, l := range n.senders {
			switch d := &l.doze; {
			case l.err != nil:
			case d.written || d.reading || !d.asleep:
				// The read's completion wakes this rank, unless the queue pair is held up.
				l.ringBell()
				a.alarm.set(probeDelay)
			case int16(d.due-l.arrived) > 0:
				a.alarm.set(d.recheck)
				d.recheck = min(2*d.recheck, lastRecheck)
			}
		}
	}
}

// ringBell posts the write and the read, if there is room for them.
func (l *link) ringBell() {
	a, d := l.adapter, &l.doze
	if d.reading {
		return
	}
	key := a.mailboxes.slab.memory.LocalKey
	// The share may allow one request at a time, so the two can be posted by different calls.
	if !d.written && l.hasRoom() {
		d.bell++
		d.written, d.asleep = true, true
		d.mailbox[peerBellAt] = d.bell
		l.push(request{}, cgo.Work{
			Op: cgo.Write, Buffer: cgo.Buffer{Addr: d.addr + peerBellAt, Length: 1, Key: key},
			RemoteAddr: d.peerAddr + bellAt, RemoteKey: d.peerKey,
		})
	}
	if d.written && l.hasRoom() {
		d.written, d.reading = false, true
		l.push(request{dozes: true}, cgo.Work{
			Op: cgo.Read, Signaled: true, Buffer: cgo.Buffer{Addr: d.addr + peerCountAt, Length: 8, Key: key},
			RemoteAddr: d.peerAddr + countAt, RemoteKey: d.peerKey,
		})
	}
	l.Flush()
	if !d.reading {
		a.signalAll()
	}
}
