package rendezvous

import (
	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/wire"
)

// cooperative: RTR or CTS with the receiver's Region; RTS or Share with the
// sender's Region and a split; the sender writes up to the split while the
// receiver reads from it; Written and Taken.
//
// This suits two sides that both wait. With wire.Relay there is no split: the
// sender copies everything into the channel while the receiver copies it out.

// Cooperate starts the sender's part, a share between 0 and 1 of the message. The
// announcement is an RTS if target is an RTR, and a Share if it is a CTS.
func (s *Sender) Cooperate(announcement wire.Control, target *wire.Control, share float64) {
	s.aim(wire.Cooperative, target)
	announcement.Protocol = wire.Cooperative
	if announcement.Flags&wire.Relay != 0 {
		s.port.Post(announcement)
		s.move(wire.Region{}, 0, s.length)
		return
	}
	split := int(share*float64(s.length)) &^ (cpu.CacheLine - 1)
	announcement.Offset, s.theirs = split, true
	s.postExposed(announcement)
	s.move(target.Region, 0, split)
}

// Cooperate starts the receiver's part.
func (r *Receiver) Cooperate(announcement *wire.Control) error {
	expected := announcement.Kind == wire.RTS || r.open && r.theirs
	if !expected || announcement.Offset > r.length {
		return ErrOutOfTurn
	}
	r.protocol, r.open, r.theirs = wire.Cooperative, false, true
	if announcement.Flags&wire.Relay == 0 {
		r.move(announcement.Region, announcement.Offset, r.length)
	}
	return nil
}
