package sim

import (
	"io"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

// A link is one end of a simulated transport.Link. A record is queued until Flush, flies,
// and lies in the other end's inbox until that polls.
type link struct {
	*process
	port     *port
	other    *link
	traits   transport.Traits
	receiver transport.Receiver

	queued, flying [][]byte
	arrival        time.Duration // of the last record to fly
	cut            bool          // no more records leave
	lossy          bool          // the last of them may arrive in part

	inbox   [][]byte
	landing struct{ place, bytes []byte }
	listed  bool // in port.ready
	ended   bool // the other end has gone, after all that is in the inbox
	noticed bool // and Poll can tell
	muted   bool // the receiver is called no more
	closed  bool

	mover
	watch
}

func (p *process) newLink(kind linkKind) *link {
	l := &link{process: p, port: &p.ports[kind], traits: kind.traits(p.chunk)}
	if kind == shm && p.chance(p.refusals) {
		l.traits.MoveRate = 0 // no cross-memory attach
	}
	l.ordered = kind == rdma && p.chance(75) // A link that stripes is not.
	p.links = append(p.links, l)
	return l
}

func (l *link) Start(r transport.Receiver) error {
	l.receiver, l.polls = r, true
	l.announce()
	if l.ended {
		l.end()
	}
	return nil
}

func (l *link) Traits() transport.Traits { return l.traits }

func (l *link) hasRoom() bool {
	return !l.cut && len(l.queued)+len(l.flying)+len(l.other.inbox) < l.room
}

func (l *link) Send(head, body []byte) bool {
	l.burn()
	switch {
	case l.closed:
		l.fail("rank %d sends on a link that it has closed", l.rank)
	case len(head)+len(body) > max(l.traits.Chunk+wire.MaxHead, transport.MinRecord):
		l.fail("rank %d sends a record of %d bytes, which is too long", l.rank, len(head)+len(body))
	case !l.hasRoom():
		if !l.cut && !slices.Contains(l.port.refused, l) {
			l.saw(queueFull)
			l.port.refused = append(l.port.refused, l)
		}
		l.spin()
		return false
	}
	l.touch(body, false)
	record := slices.Concat(head, body)
	l.queued = append(l.queued, record)
	l.sending(record)
	return true
}

func (l *link) Flush() {
	if len(l.queued) == 0 {
		return
	}
	for len(l.queued) > 0 {
		batch := 1 + l.random.IntN(len(l.queued))
		l.flying, l.queued = append(l.flying, l.queued[:batch]...), l.queued[batch:]
		l.arrival = max(l.arrival, l.now+l.about(l.traits.Latency))
		l.after(l.arrival-l.now, func() { l.arrive(batch) })
	}
	l.idle = 0
	l.hold(l.about(l.turn))
}

func (l *link) arrive(records int) {
	records = min(records, len(l.flying))
	if !l.other.closed {
		l.other.inbox = append(l.other.inbox, l.flying[:records]...)
		l.other.announce()
	}
	l.flying = l.flying[records:]
}

func (l *link) Buffered() bool { return len(l.queued) > 0 }

// Drained is always true of shared memory, which outlives the process.
func (l *link) Drained() bool {
	return l.traits.Maps || !l.other.closed && !l.cut && len(l.queued)+len(l.flying) == 0
}

func (l *link) hasNews() bool {
	return l.receiver != nil && !l.muted && (len(l.inbox) > 0 || len(l.moved) > 0 || l.completed || l.noticed)
}

func (l *link) announce() {
	if l.hasNews() {
		if !l.listed {
			l.listed, l.port.ready = true, append(l.port.ready, l)
		}
		l.port.alert()
	}
}

// deliver gives the receiver one piece of news, and returns its hint.
func (l *link) deliver() (more bool) {
	switch l.burn(); {
	case l.completed:
		l.completed = false
	case len(l.moved) > 0 && (len(l.inbox) == 0 || l.chance(50)):
		m := l.moved[0]
		l.moved = l.moved[1:]
		l.receiver.Moved(m)
	case len(l.inbox) == 0:
		l.note("rank %d finds its link to rank %d down", l.rank, l.other.rank)
		l.muted = true
		l.receiver.Down(io.EOF)
	case l.landing.place != nil:
		return l.land()
	case !l.traits.Maps && len(l.inbox[0]) > transport.MinRecord && l.chance(75):
		record := l.inbox[0]
		if l.landing.place = l.receiver.Land(record[:wire.MaxHead], len(record)); l.landing.place == nil {
			l.fail("rank %d has no place for %v from rank %d", l.rank, described(record), l.other.rank)
		}
		l.landing.bytes = record[len(record)-len(l.landing.place):]
	default:
		record := l.take()
		more = l.receiver.Deliver(record)
		clear(record)
		return more
	}
	return true
}

// land puts some more of a long record in its place.
func (l *link) land() (more bool) {
	part := l.landing.place[:min(len(l.landing.place), 1+l.random.IntN(2*l.chunk))]
	l.touch(part, true)
	n := copy(part, l.landing.bytes)
	if l.landing.place, l.landing.bytes = l.landing.place[n:], l.landing.bytes[n:]; len(l.landing.place) > 0 {
		if l.ended && l.other.lossy && len(l.inbox) == 1 {
			l.inbox = nil // the stream ends within the record
		}
		return true
	}
	l.landing.place = nil
	l.saw(recordLanded)
	l.take()
	return l.receiver.Landed()
}

func (l *link) take() []byte {
	record := l.inbox[0]
	l.inbox = l.inbox[1:]
	l.receiving(record)
	if slices.Contains(l.other.port.refused, l.other) {
		l.other.port.alert()
	}
	return record
}

// cutOff ends the outward traffic. A network may lose any of what has not arrived.
func (l *link) cutOff() {
	if l.cut {
		return
	}
	l.cut, l.flying, l.queued = true, append(l.flying, l.queued...), nil
	if kept := l.random.IntN(len(l.flying) + 1); !l.traits.Maps && kept < len(l.flying) {
		l.note("rank %d's last %d records to rank %d are lost", l.rank, len(l.flying)-kept, l.other.rank)
		l.flying, l.lossy = l.flying[:kept], kept > 0
	}
}

// hangUp lets the other end learn that this one has gone.
func (l *link) hangUp() {
	l.cutOff()
	l.after(max(l.arrival-l.now, l.about(4*l.traits.Latency)), func() {
		l.arrive(len(l.flying))
		l.other.end()
	})
}

// sever breaks the link under both of its ends.
func (l *link) sever() {
	l.hangUp()
	l.other.hangUp()
}

// end makes the link's socket readable. Only over tcp does Poll read it.
func (l *link) end() {
	if l.ended = true; l.receiver == nil || l.muted {
		return
	}
	if l.port.kind == tcp {
		l.noticeEnd()
		return
	}
	l.hangups = append(l.hangups, l)
	l.ring()
}

func (l *link) noticeEnd() {
	for l.noticed = true; l.traits.Maps && l.hasNews(); {
		l.deliver()
	}
	l.announce()
}

func (l *link) Close() {
	switch {
	case l.closed:
		l.fail("rank %d closes its link to rank %d twice", l.rank, l.other.rank)
	case l.receiver != nil && !l.sealed:
		l.fail("rank %d closes its link to rank %d before it is fenced", l.rank, l.other.rank)
	case len(l.exposed) > 0:
		l.fail("rank %d closes its link to rank %d with %d regions exposed", l.rank, l.other.rank, len(l.exposed))
	}
	l.note("rank %d closes its link to rank %d", l.rank, l.other.rank)
	l.closed, l.muted, l.sealed = true, true, true
	l.hangUp()
}

func kindOf(record []byte) wire.Kind { return wire.Kind(record[0]) }
