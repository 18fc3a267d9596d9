package rendezvous

import "github.com/tryst/tryst/internal/wire"

// sender-put: RTS; CTS with the receiver's Region; the sender writes; Written.
//
// This suits a sender that waits for a receiver that posts and then computes.
// Nobody else knows where the message is, so until the CTS comes the sender may
// turn to hybrid, and when it comes, to any protocol that needs an RTR.
var senderPut = spec{name: "sender-put", mayStage: true, start: startSenderPut, accept: acceptSenderPut, play: playSenderPut}

func startSenderPut(s *Sender, _ Plan, rts, _ wire.Control) {
	s.open = true
	s.port.Post(rts)
}

func acceptSenderPut(r *Receiver, _ wire.Control) error {
	r.protocol = SenderPut
	r.clear()
	return nil
}

func playSenderPut(t *Transfer) { t.move(&t.Sender, &t.Receiver, t.cleared(), t.Size) }
