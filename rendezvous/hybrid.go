package rendezvous

import "github.com/tryst/tryst/internal/wire"

// hybrid: RTS; the sender copies the message and is done; Staged with the copy's
// Region; the receiver reads; Taken.
//
// This suits a sender that would block on a late receiver. It can also begin as
// sender-put or first-come: if Staged crosses the CTS, both sides let Staged win.
var hybrid = spec{name: "hybrid", buffers: true, start: startHybrid, accept: acceptHybrid, play: playHybrid}

func startHybrid(s *Sender, _ Plan, rts, _ wire.Control) { s.port.Post(rts) }

// MayStage reports whether the sender may yet turn to hybrid, as far as it knows.
func (s *Sender) MayStage() bool { return s.open && table[s.protocol].mayStage }

// Seize comes before Staged, and reports false if the receiver has begun to read the original.
func (s *Sender) Seize() bool { return s.protocol != FirstCome || s.claims.seize() }

// Staged is the event that the Port now holds a copy of the message.
func (s *Sender) Staged() {
	s.protocol, s.open, s.theirs = Hybrid, false, true
	s.postExposed(wire.Control{Kind: wire.Staged})
}

func acceptHybrid(r *Receiver, _ wire.Control) error {
	r.open = true
	return nil
}

func (r *Receiver) readStaged(copied wire.Region) {
	r.protocol, r.open, r.theirs = Hybrid, false, false
	r.move(copied, 0, r.length)
}

func playHybrid(t *Transfer) {
	if t.Sync {
		playSenderGet(t)
		return
	}
	s, r := &t.Sender, &t.Receiver
	s.Posting, s.Shared = at(s.CopyRate, t.Size), true
	free := *s
	s.Compute = max(s.Compute, nap) // It has gone on, should the receiver need it to relay.
	t.move(r, s, r.hears(s.Start+s.Posting), t.Size)
	*s = free
}
