package rendezvous

import "github.com/tryst/tryst/internal/wire"

// sender-put: RTS; CTS with the receiver's Region; the sender writes; Written.
//
// This suits a sender that waits for a receiver that posts and then computes.
// Nobody else knows where the message is, so until the CTS comes the sender may
// turn to hybrid, and when it comes, to cooperative.

// Ask sends the envelope.
func (s *Sender) Ask(rts wire.Control) {
	s.protocol, s.open = wire.SenderPut, true
	rts.Protocol = wire.SenderPut
	s.port.Post(rts)
}

// Clear answers an envelope with cts, whose Away and Flags the caller has set.
func (r *Receiver) Clear(cts wire.Control) {
	r.protocol, r.open, r.theirs = wire.SenderPut, true, true
	cts.Kind, cts.Length = wire.CTS, r.length
	r.postExposed(cts)
}

// Put writes the message where cts says.
func (s *Sender) Put(cts *wire.Control) {
	s.aim(wire.SenderPut, cts)
	s.move(cts.Region, 0, s.length)
}
