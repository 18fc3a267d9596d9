package rendezvous

import (
	"sync/atomic"

	"github.com/tryst/tryst/internal/wire"
)

// first-come: RTS with the sender's Region; CTS with the receiver's, unless an RTR has given it. From
// then on, whichever side waits claims pieces of the message and moves them: the sender from the
// front, and the receiver from the back. Each side that has moved any sends its FIN.
//
// So neither waits for a peer that computes, and nothing need be predicted. The message counts as a
// put, a get or cooperative, according to who came. The claims take a word of shared memory.
var firstCome = spec{name: "first-come", mayStage: true, claims: true, start: startFirstCome, accept: acceptFirstCome}

const (
	// A side claims half of what is left, so that a peer that comes later still finds work, but between
	// these bounds. A piece costs a system call, and holds the engine's lock.
	minPiece, maxPiece = 256 << 10, 1 << 20

	// A claim word has three fields: the message's number, and the units claimed by the sender and by
	// the receiver. A receiver cannot fall behind by as many envelopes as it takes the number to wrap.
	unitBits = 21
	maxUnits = 1<<unitBits - 1
	minUnit  = 4 << 10
)

// A Claim is the word by which two sides divide one message. The sender may use it for another once it
// has finished or staged this one, which the receiver then sees from the number.
type Claim struct {
	Word  *atomic.Uint64
	Index int    // It tells the receiver which of the sender's words this is.
	Seq   uint64 // It is the number of the message's envelope.
}

func (c Claim) unclaimed() uint64 { return c.Seq << (2 * unitBits) }

// load returns the word, and the units that each side has claimed.
func (c Claim) load() (word uint64, front, back int) {
	word = c.Word.Load()
	if (word^c.unclaimed())>>(2*unitBits) != 0 {
		return word, maxUnits, 0
	}
	return word, int(word >> unitBits & maxUnits), int(word & maxUnits)
}

// claims is a side's state in this protocol.
type claims struct {
	Claim
	peer    wire.Region
	put     Protocol // The message counts as this if the sender has moved all of it.
	claimed bool
	settled bool
	outcome Protocol
}

func startFirstCome(s *Sender, plan Plan, rts, rtr wire.Control) {
	s.claims, s.open, s.theirs = claims{Claim: plan.Claim, put: SenderPut}, true, true
	plan.Claim.Word.Store(plan.Claim.unclaimed())
	rts.Offset = plan.Claim.Index
	if rtr.Kind == wire.RTR {
		s.claims.put, rts.Flags = ReceiverPut, wire.Begun
	}
	s.postExposed(rts)
	if rtr.Kind == wire.RTR {
		s.join(&rtr)
	}
}

// join lets the sender take part, once it knows the receive.
func (s *Sender) join(target *wire.Control) {
	s.open, s.length, s.claims.peer = false, min(s.length, target.Length), target.Region
	s.port.Volunteer()
}

func acceptFirstCome(r *Receiver, rts wire.Control) error {
	claim := r.choices.PeerClaim(rts.Offset)
	if claim.Word == nil {
		return ErrOutOfTurn
	}
	r.claims, r.theirs = claims{Claim: claim, peer: rts.Region, put: ReceiverPut}, true
	if rts.Flags&wire.Begun == 0 {
		r.claims.put = SenderPut
		r.clear()
	}
	r.port.Volunteer()
	return nil
}

// units returns the size of the units in which the message is claimed, and their number.
func (s *side) units() (unit, units int) {
	unit = (s.length/maxUnits/minUnit + 1) * minUnit
	return unit, max((s.length+unit-1)/unit, 1)
}

// PeerClaims reports whether the peer has claimed any of the message.
func (s *side) PeerClaims() bool {
	_, front, back := s.claims.load()
	return s.fin == wire.Written && back > 0 || s.fin == wire.Taken && front > 0
}

// Claim is the event that this side has time to copy, after Volunteer. It reports whether it has called Move.
func (s *side) Claim() bool {
	c := &s.claims
	unit, units := s.units()
	for {
		word, front, back := c.load()
		left := units - front - back
		if left <= 0 {
			s.settle()
			return false
		}
		n := min(max(left/2, minPiece/unit, 1), max(maxPiece/unit, 1), left)
		if c.claimed && min(front, back) == 0 {
			n = min(max(maxPiece/unit, 1), left) // The peer has not come during a whole piece.
		}
		from, next := front, word+uint64(n)<<unitBits
		if s.fin == wire.Taken {
			from, next = units-back-n, word+uint64(n)
		}
		if c.Word.CompareAndSwap(word, next) {
			c.claimed = true
			s.move(c.peer, min(from*unit, s.length), min((from+n)*unit, s.length))
			return true
		}
	}
}

// pieceMoved goes on after a piece. The next is not claimed yet, since the program may leave the engine first.
func (s *side) pieceMoved() {
	_, front, back := s.claims.load()
	if _, units := s.units(); front+back < units && s.theirs {
		s.port.Volunteer()
	} else {
		s.settle()
	}
}

// settle follows once all pieces are claimed, and this side has none left to move. It follows again
// if the peer's FIN comes later.
func (s *side) settle() {
	c := &s.claims
	if !c.settled {
		// The word is still this message's, unless the receiver has claimed nothing.
		_, front, back := c.load()
		c.settled, s.theirs, c.outcome = true, s.theirs && s.PeerClaims(), c.put
		if back > 0 && front > 0 {
			c.outcome = Cooperative
		} else if back > 0 {
			c.outcome = SenderGet
		}
		if c.claimed {
			s.port.Post(wire.Control{Kind: s.fin})
		}
	}
	if !s.theirs {
		s.protocol = c.outcome
		s.port.Finish()
	}
}

// seize keeps the receiver from claiming anything, unless it already has.
func (c *claims) seize() bool {
	return c.Word.CompareAndSwap(c.unclaimed(), c.unclaimed()|maxUnits<<unitBits)
}
