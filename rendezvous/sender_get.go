package rendezvous

import "github.com/tryst/tryst/internal/wire"

// sender-get: RTS with the sender's Region; the receiver reads; Taken.
//
// The sender need not attend, so this suits one that is early and computes. The receiver may still
// answer with a CTS, if it expects to compute for longer than the sender.
var senderGet = spec{name: "sender-get", start: startSenderGet, accept: acceptSenderGet, play: playSenderGet}

func startSenderGet(s *Sender, _ Plan, rts, _ wire.Control) {
	s.open, s.theirs = true, true
	s.postExposed(rts)
}

func acceptSenderGet(r *Receiver, rts wire.Control) error {
	if !r.choices.Reads(rts) {
		return acceptSenderPut(r, rts)
	}
	r.move(rts.Region, 0, r.length)
	return nil
}

func playSenderGet(t *Transfer) {
	s, r := &t.Sender, &t.Receiver
	t.move(r, s, r.hears(s.Start), t.Size)
}
