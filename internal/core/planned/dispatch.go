package planned

import (
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/wire"
)

// Deliver takes a record of kind wire.Planned. A nil Link expects none.
func (l *Link) Deliver(record []byte) error {
	if l != nil && l.recent != nil && l.recent.arriveFast(record) {
		return nil
	}
	var head wire.ChannelHeader
	size := head.Parse(record)
	if l == nil || size == 0 {
		return errs.ErrMalformed
	}
	if head.Step > wire.Part {
		return l.onControl(&head, record[size:])
	}
	place := l.place(&head, size, len(record))
	if place == nil {
		return errs.ErrMalformed
	}
	cpu.Copy(place, record[size:])
	l.Landed()
	return nil
}

// Land is transport.Receiver.Land for such a record.
func (l *Link) Land(start []byte, size int) []byte {
	var head wire.ChannelHeader
	if headSize := head.Parse(start); l != nil && headSize > 0 && head.Step <= wire.Part {
		return l.place(&head, headSize, size)
	}
	return nil
}

// place returns where the body of a record of size bytes belongs, or nil.
func (l *Link) place(head *wire.ChannelHeader, headSize, size int) []byte {
	ch := l.recent
	if ch == nil || ch.id != head.Channel {
		ch = l.channels[head.Channel]
		if ch == nil || ch.sending || !ch.isOpen() {
			return nil
		}
		l.recent = ch
	}
	if head.Metered {
		l.owed += size
		if l.owed >= meterWindow/2 {
			l.peer.Send((&wire.ChannelHeader{Step: wire.Ack, Offset: l.owed}).Put(&ch.rank.head), nil)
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

// Landed follows Land.
func (l *Link) Landed() {
	if ch := l.landing; ch != nil {
		l.landing = nil
		ch.filled()
	}
}

func (l *Link) onControl(head *wire.ChannelHeader, body []byte) error {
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
	case head.Step == wire.NeedSlots && !ch.sending:
		ch.onNeedSlots()
	default:
		return errs.ErrMalformed
	}
	return nil
}
