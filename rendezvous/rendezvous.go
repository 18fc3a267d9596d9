// Package rendezvous holds the protocols for long messages, one file each, with a row in one table
// (table.go). They are state machines with no I/O, clock or goroutine: events come in as method
// calls, and actions leave through a Port. Each also says what it costs (model.go).
//
// Every protocol ends alike. The sender writes the front of the message, and its FIN is
// Written; the receiver reads the back, and its FIN is Taken; either part may be absent.
// The protocols differ in who learns the other's Region, and when.
//
// It is a part of the engine; programs import package engine instead.
package rendezvous

import (
	"cmp"
	"errors"

	"github.com/tryst/tryst/internal/wire"
)

// ErrOutOfTurn reports a record that the peer could not have sent in this state.
var ErrOutOfTurn = errors.New("a rendezvous record came out of turn")

// A Port carries out one side's actions for one message.
type Port interface {
	// Post sends a record about the message to the peer.
	Post(record wire.Control)
	// Expose makes this side's bytes available to the peer until Finish.
	Expose() (wire.Region, wire.Flags)
	// Move starts to copy bytes [from, to) of the message, into peer on the sending
	// side and out of it on the receiving side. Moved follows, but not from within.
	// With the zero Region the bytes are relayed.
	Move(peer wire.Region, from, to int)
	// Volunteer asks for a call of Claim, once this side has time to copy. Move and Finish withdraw that.
	Volunteer()
	// Finish ends this side. It is the machine's last action.
	Finish()
}

// A ReceiverPort also makes the receiver's choices.
type ReceiverPort interface {
	Port
	// Reads reports whether to read the message that an RTS offers, rather than answer with a CTS.
	Reads(rts wire.Control) bool
	// Clearance returns what a CTS is to say of the receive.
	Clearance() wire.Control
	// PeerClaim returns the sender's word with an index, or the zero Claim if there is none.
	PeerClaim(index int) Claim
}

// A Plan is the selector's choice for a sender.
type Plan struct {
	Protocol Protocol
	// Relay says that a cooperative transfer goes through the channel. Otherwise the sender writes
	// Share of it, which is between 0 and 1.
	Relay bool
	Share float64
	Claim Claim // The sender sets it, for a protocol that Claims.
	Sync  bool  // The send must not end before it is matched.
}

// A side is what both sides keep. It calls Finish exactly once, when neither part is outstanding.
type side struct {
	port     Port
	fin      wire.Kind
	protocol Protocol
	length   int  // The bytes that move: the message, or as much of it as fits.
	mine     bool // This side's part is outstanding.
	theirs   bool // The peer's part is, so it may touch this side's buffer.
	open     bool // The protocol may yet change, by a CTS at the sender, and by Share or Staged at the receiver.
	hasty    bool // The FIN may leave behind a part that a device is still moving.
	reported bool // It has done so.
	claims   claims
}

// Protocol returns the protocol that runs, as far as it is settled.
func (s *side) Protocol() Protocol { return s.protocol }

// PeerMoves reports whether the peer may still be moving its part.
func (s *side) PeerMoves() bool { return s.theirs }

func (s *side) move(peer wire.Region, from, to int) {
	s.mine = true
	s.port.Move(peer, from, to)
}

// Moved is the event that this side's part is in place.
func (s *side) Moved() {
	s.mine = false
	if s.protocol == FirstCome {
		s.pieceMoved()
		return
	}
	if !s.reported {
		s.port.Post(wire.Control{Kind: s.fin})
	}
	if !s.theirs {
		s.port.Finish()
	}
}

// Posted is the event that a device has all of this side's part; ordered says that no record can
// overtake it. A sender's FIN then need not wait for Moved, though its buffer must.
func (s *side) Posted(ordered bool) {
	if ordered && s.hasty {
		s.reported = true
		s.port.Post(wire.Control{Kind: s.fin})
	}
}

// PeerMoved is the event that the peer's FIN has come.
func (s *side) PeerMoved() error {
	if !s.theirs {
		return ErrOutOfTurn
	}
	s.theirs = false
	switch {
	case s.mine:
	case s.protocol == FirstCome:
		s.settle()
	default:
		s.port.Finish()
	}
	return nil
}

func (s *side) postExposed(record wire.Control) {
	region, flags := s.port.Expose()
	record.Region, record.Flags = region, record.Flags|flags
	s.port.Post(record)
}

// A Sender is the sending side of one message.
type Sender struct{ side }

// Start sends the RTS of a message. The RTR of its receive is nil if there is none.
func (s *Sender) Start(port Port, plan Plan, rts wire.Control, rtr *wire.Control) {
	if rtr == nil && plan.Protocol.NeedsRTR() {
		plan.Protocol = SenderPut
	}
	// An early FIN lets PeerExited end the send, which must not pass for a match.
	s.side = side{port: port, fin: wire.Written, length: rts.Length, hasty: !plan.Sync}
	s.start(plan, rts, rtr)
}

// PeerExited is the event that the peer has closed in good order. Its Goodbye can overtake the
// completion of a write that it has received, so a send that waits only for that ends now.
func (s *Sender) PeerExited() {
	if s.reported && !s.theirs {
		s.Moved()
	}
}

// Open reports whether a CTS would be acted on.
func (s *Sender) Open() bool { return s.open }

// Clear goes on from a CTS. Unless the protocol is settled, choose picks one that NeedsRTR.
func (s *Sender) Clear(cts *wire.Control, choose func() Plan) {
	if s.protocol == FirstCome {
		s.join(cts)
		return
	}
	s.start(choose(), wire.Control{Kind: wire.Share}, cts)
}

func (s *Sender) start(plan Plan, announcement wire.Control, target *wire.Control) {
	s.protocol, s.open, s.theirs = plan.Protocol, false, false
	if plan.Protocol.NeedsRTR() {
		s.length = min(s.length, target.Length)
	}
	announcement.Protocol = uint8(plan.Protocol)
	table[plan.Protocol].start(s, plan, announcement, *cmp.Or(target, new(wire.Control)))
}

// A Receiver is the receiving side of one message.
type Receiver struct {
	side
	choices ReceiverPort
}

// IsValid reports whether an RTS names a rendezvous, and if so whether its sender has begun to
// move bytes, which takes a receive that is already posted.
func IsValid(rts *wire.Control) (valid, begun bool) {
	p := Protocol(rts.Protocol)
	if p <= Eager || int(p) >= len(table) {
		return false, false
	}
	return true, p.NeedsRTR() || rts.Flags&wire.Begun != 0
}

// Start takes an RTS that IsValid, for a receive that has room for length bytes of its message.
func (r *Receiver) Start(port ReceiverPort, length int, rts *wire.Control) error {
	*r = Receiver{side{port: port, fin: wire.Taken, protocol: Protocol(rts.Protocol), length: length}, port}
	return table[r.protocol].accept(r, *rts)
}

// clear sends a CTS.
func (r *Receiver) clear() {
	r.open, r.theirs = true, true
	cts := r.choices.Clearance()
	cts.Kind, cts.Length = wire.CTS, r.length
	r.postExposed(cts)
}

// Handle takes a later record from the sender.
func (r *Receiver) Handle(record *wire.Control) error {
	switch p := Protocol(record.Protocol); {
	case record.Kind == wire.Written:
		return r.PeerMoved()
	case !r.open:
		return ErrOutOfTurn
	case record.Kind == wire.Staged:
		r.readStaged(record.Region)
		return nil
	case r.protocol == SenderPut && p < NumProtocols && p.NeedsRTR(): // A Share answers our CTS.
		r.protocol, r.open = p, false
		return table[p].accept(r, *record)
	}
	return ErrOutOfTurn
}
