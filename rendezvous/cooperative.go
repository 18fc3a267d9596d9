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
var cooperative = spec{
	name: "cooperative", needsRTR: true, together: true,
	start: startCooperative, accept: acceptCooperative, play: playCooperative,
}

func startCooperative(s *Sender, plan Plan, announcement, target wire.Control) {
	if plan.Relay {
		announcement.Flags |= wire.Relay
		s.port.Post(announcement)
		s.move(wire.Region{}, 0, s.length)
		return
	}
	split := int(plan.Share*float64(s.length)) &^ (cpu.CacheLine - 1)
	announcement.Offset, s.theirs = split, true
	s.postExposed(announcement)
	s.move(target.Region, 0, split)
}

func acceptCooperative(r *Receiver, announcement wire.Control) error {
	if announcement.Offset > r.length {
		return ErrOutOfTurn
	}
	r.theirs = true
	if announcement.Flags&wire.Relay == 0 {
		r.move(announcement.Region, announcement.Offset, r.length)
	}
	return nil
}

// Share returns the sender's part of a cooperative transfer in two halves, such that both take equally long.
func (t *Transfer) Share() float64 {
	write, _ := t.Sender.Alone(t.Size, t.Receiver.Shared)
	read, _ := t.Receiver.Alone(t.Size, t.Sender.Shared)
	return float64(read+1) / float64(read+write+2)
}

func playCooperative(t *Transfer) {
	s, r, from := &t.Sender, &t.Receiver, t.targeted()
	_, writes := s.Alone(t.Size, r.Shared)
	_, reads := r.Alone(t.Size, s.Shared)
	if !writes || !reads {
		t.relay(from)
		return
	}
	written := int(float64(t.Size) * t.Share())
	read := t.Size - written
	if s.Offloaded {
		written, read = t.Size, t.Size // The halves share one wire, so each takes as long as the whole.
	}
	t.move(s, r, from, written)
	t.move(r, s, r.hears(from), read)
}
