package rendezvous

import "github.com/tryst/tryst/internal/wire"

// receiver-put: RTR with the receiver's Region; RTS; the sender writes; Written.
//
// The receiver need not attend, so this suits one that is early. The envelope
// still goes first, because only the receiver's matching is the truth; package
// match makes sure that it agrees with the RTR.

// PutOffered sends the envelope and writes the message where rtr says.
func (s *Sender) PutOffered(rts wire.Control, rtr *wire.Control) {
	s.aim(wire.ReceiverPut, rtr)
	rts.Protocol = wire.ReceiverPut
	s.port.Post(rts)
	s.move(rtr.Region, 0, s.length)
}

// AwaitPut takes the envelope of a message that is being written.
func (r *Receiver) AwaitPut() {
	r.protocol, r.theirs = wire.ReceiverPut, true
}
