package core

import (
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/wire"
)

// deliverPlanned is Deliver for a record of a planned channel.
func (p *peer) deliverPlanned(record []byte) bool {
	l := p.planned
	if l != nil && l.recent != nil && l.recent.arriveAtOnce(record) {
		return p.engine.sched.WantsMore()
	}
	var head wire.Parcel
	var err error
	switch size := head.Parse(record); {
	case l == nil || size == 0:
		err = errs.ErrMalformed
	case head.Step > wire.Part:
		err = l.onControl(&head, record[size:])
	default:
		if place := l.place(&head, size, len(record)); place == nil {
			err = errs.ErrMalformed
		} else {
			cpu.Copy(place, record[size:])
			return l.landed()
		}
	}
	if err != nil {
		p.Down(err)
	}
	return p.engine.sched.WantsMore()
}

// land is Land for a record of a planned channel.
func (l *planLink) land(start []byte, size int) []byte {
	var head wire.Parcel
	if headSize := head.Parse(start); l != nil && headSize > 0 && head.Step <= wire.Part {
		return l.place(&head, headSize, size)
	}
	return nil
}

// place returns where the body of a record of size bytes belongs, or nil.
func (l *planLink) place(head *wire.Parcel, headSize, size int) []byte {
	ch := l.recent
	if ch == nil || ch.id != head.Channel {
		if ch = l.channels[head.Channel]; ch == nil || ch.sending || !ch.isOpen() {
			return nil
		}
		l.recent = ch
	}
	if head.Metered {
		if l.owed += size; l.owed >= meterWindow/2 {
			l.peer.send((&wire.Parcel{Step: wire.Ack, Offset: l.owed}).Put(&ch.engine.planned.head), nil)
			l.owed = 0
		}
	}
	if head.Step == wire.Whole && size == headSize {
		head.Offset = ch.share
	}
	place := ch.place(head, size-headSize)
	if place != nil && head.Offset+len(place) == ch.share {
		l.landing = ch
	}
	return place
}

// landed follows place, and returns the same hint as Deliver.
func (l *planLink) landed() (more bool) {
	ch := l.landing
	if ch == nil {
		return l.peer.engine.sched.WantsMore()
	}
	l.landing = nil
	ch.filled()
	return l.peer.engine.sched.WantsMore()
}

func (l *planLink) onControl(head *wire.Parcel, body []byte) error {
	switch ch := l.channels[head.Channel]; {
	case head.Step == wire.Ack && head.Offset <= l.unacknowledged:
		l.unacknowledged -= head.Offset
	case head.Step == wire.Shut || head.Step == wire.End:
		if ch != nil && !ch.heardShut { // a refused channel is forgotten without waiting
			ch.onShut(head.Step)
		}
	case ch == nil || !ch.isOpen():
		return errs.ErrMalformed
	case head.Step == wire.Freed && ch.sending:
		return ch.onFreed(body)
	case head.Step == wire.Hungry && !ch.sending:
		ch.onHungry()
	default:
		return errs.ErrMalformed
	}
	return nil
}
