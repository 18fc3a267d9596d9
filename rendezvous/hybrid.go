package rendezvous

import "github.com/tryst/tryst/internal/wire"

// hybrid: RTS; the sender copies the message and is done; Staged with the copy's
// Region; the receiver reads; Taken.
//
// This suits a sender that would block on a late receiver. It can also begin as
// sender-put: if Staged crosses the CTS, both sides let Staged win.

// Promise sends the envelope of a message that will be staged, so needs no CTS.
func (s *Sender) Promise(rts wire.Control) {
	s.protocol = wire.Hybrid
	rts.Protocol = wire.Hybrid
	s.port.Post(rts)
}

// Staged is the event that the Port now holds a copy of the message.
func (s *Sender) Staged() {
	s.protocol, s.open, s.theirs = wire.Hybrid, false, true
	s.postExposed(wire.Control{Kind: wire.Staged})
}

// AwaitStaged takes the envelope of a promised message.
func (r *Receiver) AwaitStaged() {
	r.protocol, r.open = wire.Hybrid, true
}

// Staged reads the message from the sender's copy.
func (r *Receiver) Staged(copied wire.Region) error {
	if !r.open {
		return ErrOutOfTurn
	}
	r.protocol, r.open, r.theirs = wire.Hybrid, false, false
	r.move(copied, 0, r.length)
	return nil
}
