package rendezvous

import "github.com/tryst/tryst/internal/wire"

// receiver-put: RTR with the receiver's Region; RTS; the sender writes; Written.
//
// The receiver need not attend, so this suits one that is early. The envelope
// still goes first, because only the receiver's matching is the truth; package
// match makes sure that it agrees with the RTR.
var receiverPut = spec{name: "receiver-put", needsRTR: true, start: startReceiverPut, accept: acceptReceiverPut, play: playReceiverPut}

func startReceiverPut(s *Sender, _ Plan, announcement, target wire.Control) {
	if target.Kind == wire.RTR {
		s.port.Post(announcement)
	} else {
		s.protocol = SenderPut // The write is what the CTS has asked for.
	}
	s.move(target.Region, 0, s.length)
}

func acceptReceiverPut(r *Receiver, _ wire.Control) error {
	r.theirs = true
	return nil
}

func playReceiverPut(t *Transfer) { t.move(&t.Sender, &t.Receiver, t.targeted(), t.Size) }
