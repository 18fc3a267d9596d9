package rdma

// A striped link sends records on its first rail, and deals the pieces of a long
// Move to all of them in turn.
//
// Each rail has a key of its own for an exposed buffer, and a Region has room for
// one. So the Region holds the first rail's key and a ticket, and every other rail
// carries a record with that ticket and its own key.

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

const (
	// minStriped is the shortest buffer that is worth exposing on every rail.
	minStriped = 256 << 10
	// A link has this many striped exposures at a time. Further ones use one rail.
	stripeSlots = 64
	// keyRecordSize holds a ticket and a key, little-endian.
	keyRecordSize = 8
)

// A ticket names a striped exposure: its slot, and how often that has been used.
// It is the upper half of Region.Key, and 0 there means that nothing is striped.
type ticket uint32

func ticketOf(region wire.Region) ticket { return ticket(region.Key >> 32) }

func (t ticket) slot() int { return int(t % stripeSlots) }

// next gives the ticket that follows t in slot.
func (t ticket) next(slot int) ticket {
	return max(t&^(stripeSlots-1)+stripeSlots, stripeSlots) + ticket(slot)
}

type stripedLink struct {
	*link  // on the first rail
	bundle *bundle
	extras []*extraLink

	core transport.Receiver
	down bool // core has been told

	tickets [stripeSlots]ticket // the latest of each slot
	taken   uint64              // a bit for each slot in use
	moving  map[*transport.Move]stripedMove
}

// An extraLink is on a further rail. It is also that link's Receiver.
type extraLink struct {
	*link
	match
	whole *stripedLink

	exposed  [stripeSlots]wire.Region
	peerKeys [stripeSlots]struct {
		ticket ticket
		key    uint32
	}
}

type stripedMove struct {
	requests    int        // in flight
	unconfirmed *extraLink // the rail of the last piece, if that was a write
	pending     bool       // all requests have been posted
}

func newStripedLink(b *bundle, first *link) *stripedLink {
	return &stripedLink{link: first, bundle: b, moving: map[*transport.Move]stripedMove{}}
}

func (s *stripedLink) Start(core transport.Receiver) error {
	s.core = core
	if err := s.link.Start(firstReceiver{core, s}); err != nil {
		return err
	}
	for _, e := range s.extras {
		if err := e.Start(e); err != nil {
			return err
		}
	}
	return nil
}

func (s *stripedLink) Traits() transport.Traits {
	traits := s.link.Traits()
	// The rails get equal shares, so the slowest sets the pace.
	for _, e := range s.extras {
		traits.MoveRate = min(traits.MoveRate, e.Traits().MoveRate)
	}
	traits.MoveRate *= float64(1 + len(s.extras))
	return traits
}

func (s *stripedLink) Expose(buf []byte, writable bool) wire.Region {
	region := s.link.Expose(buf, writable)
	slot := bits.TrailingZeros64(^s.taken)
	if region.Len < minStriped || slot == stripeSlots {
		return region
	}
	t := s.tickets[slot].next(slot)
	s.tickets[slot] = t
	for _, e := range s.extras {
		if !e.offer(t, buf, writable) {
			s.freeSlot(slot)
			return region
		}
	}
	s.taken |= 1 << slot
	region.Key |= uint64(t) << 32
	return region
}

// offer exposes buf on this rail, and tells the peer the key.
func (e *extraLink) offer(t ticket, buf []byte, writable bool) bool {
	region := e.Expose(buf, writable)
	e.exposed[t.slot()] = region
	var record [keyRecordSize]byte
	binary.LittleEndian.PutUint32(record[:], uint32(t))
	binary.LittleEndian.PutUint32(record[4:], uint32(region.Key))
	defer e.Flush()
	return region.Len > 0 && e.Send(record[:], nil)
}

func (s *stripedLink) Unexpose(region wire.Region) {
	s.link.Unexpose(region)
	if t := ticketOf(region); t != 0 && s.tickets[t.slot()] == t {
		s.freeSlot(t.slot())
	}
}

func (s *stripedLink) freeSlot(slot int) {
	for _, e := range s.extras {
		e.Unexpose(e.exposed[slot])
		e.exposed[slot] = wire.Region{}
	}
	s.taken &^= 1 << slot
}

// Move posts one request of m.
func (s *stripedLink) Move(m *transport.Move) transport.Outcome {
	if ticketOf(m.Remote) == 0 || len(m.Local) < 2*minPiece || s.adapter.peers == Servers {
		return s.link.Move(m)
	}
	m.Mover = "rdma"
	state := s.moving[m]
	var outcome transport.Outcome
	if e := state.unconfirmed; e == nil {
		outcome, state.unconfirmed = s.postStripe(m)
	} else if outcome = e.confirm(m); outcome == transport.Advanced {
		state.unconfirmed = nil
	}
	switch {
	case outcome == transport.Advanced:
		state.requests++
		if state.pending = m.Done == len(m.Local) && state.unconfirmed == nil; state.pending {
			outcome = transport.Pending
		}
		s.moving[m] = state
	case state.requests > 0:
		return transport.Retry // Refused would say that their bytes are in place
	case outcome == transport.Refused:
		delete(s.moving, m)
	}
	return outcome
}

// postStripe posts the next piece of m, and returns its rail if it needs confirming.
// Which rail gets which bytes depends on the length alone, so that a repeated
// transfer finds its registrations.
func (s *stripedLink) postStripe(m *transport.Move) (transport.Outcome, *extraLink) {
	rails := 1 + len(s.extras)
	width := min(max((len(m.Local)+rails-1)/rails, minPiece), maxPiece)
	stripe := m.Done / width
	end := min((stripe+1)*width, len(m.Local))
	if stripe%rails == 0 {
		defer s.Flush()
		return s.queuePiece(m, end, uint32(m.Remote.Key), true), nil
	}
	e, t := s.extras[stripe%rails-1], ticketOf(m.Remote)
	known := e.peerKeys[t.slot()]
	if known.ticket != t {
		return transport.Retry, nil // the key is on its way
	}
	before := m.Done
	outcome := e.queuePiece(m, end, known.key, true)
	e.Flush()
	s.bundle.stripedBytes += uint64(m.Done - before)
	if outcome != transport.Advanced || !m.Write {
		return outcome, nil
	}
	return outcome, e
}

// confirm follows a write with a read. A write completes when the peer's adapter
// has the bytes, which may be before its memory does, and a record through another
// adapter could overtake them. But that adapter's read cannot pass its writes,
// relaxed or not, as long as the memory that it reads has strict ordering.
func (e *extraLink) confirm(m *transport.Move) transport.Outcome {
	if !e.canMove() {
		return transport.Retry
	}
	e.push(request{move: m, last: true}, cgo.Work{
		Op:         cgo.Read,
		Signaled:   true,
		Buffer:     cgo.Buffer{Addr: e.ours.probe.Addr, Length: 1, Key: e.ours.probe.LocalKey},
		RemoteAddr: e.theirs.ProbeAddr,
		RemoteKey:  e.theirs.ProbeKey,
	})
	e.Flush()
	return transport.Advanced
}

// moved ends a request of a striped Move, or all of another.
func (s *stripedLink) moved(m *transport.Move) {
	if state, striped := s.moving[m]; striped {
		if state.requests--; state.requests > 0 || !state.pending {
			s.moving[m] = state
			return
		}
		delete(s.moving, m)
	}
	if !s.down {
		s.core.Moved(m)
	}
}

func (s *stripedLink) Fence() bool {
	fenced := s.link.Fence()
	for _, e := range s.extras {
		fenced = e.Fence() && fenced
	}
	return fenced
}

func (s *stripedLink) Close() {
	s.link.Close()
	for _, e := range s.extras {
		e.Close()
	}
}

// A firstReceiver passes the first rail's records straight to the core.
type firstReceiver struct {
	transport.Receiver
	whole *stripedLink
}

func (r firstReceiver) Moved(m *transport.Move) { r.whole.moved(m) }

func (r firstReceiver) Down(err error) {
	r.whole.down = true
	r.Receiver.Down(err)
}

func (e *extraLink) Deliver(record []byte) bool {
	if len(record) != keyRecordSize {
		e.fail(errors.New("the peer sent a malformed key for a striped transfer"))
		return true
	}
	t := ticket(binary.LittleEndian.Uint32(record))
	known := &e.peerKeys[t.slot()]
	known.ticket, known.key = t, binary.LittleEndian.Uint32(record[4:])
	return true
}

func (e *extraLink) Land([]byte, int) []byte { return nil }
func (e *extraLink) Landed() bool            { return true }
func (e *extraLink) Moved(m *transport.Move) { e.whole.moved(m) }

// Down breaks the first rail, which reports that once its records are delivered.
func (e *extraLink) Down(err error) { e.whole.fail(err) }
