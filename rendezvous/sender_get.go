package rendezvous

import "github.com/tryst/tryst/internal/wire"

// sender-get: RTS with the sender's Region; the receiver reads; Taken.
//
// The sender need not attend, so this suits one that is early and computes.

// OfferGet sends the envelope. The receiver may still answer with a CTS, if it
// expects to be away for longer than the sender.
func (s *Sender) OfferGet(rts wire.Control) {
	s.protocol, s.open, s.theirs = wire.SenderGet, true, true
	rts.Protocol = wire.SenderGet
	s.postExposed(rts)
}

// Get reads the message that rts offers.
func (r *Receiver) Get(rts *wire.Control) {
	r.protocol = wire.SenderGet
	r.move(rts.Region, 0, r.length)
}
