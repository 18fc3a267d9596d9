package planned

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/wire"
)

var (
	leftChannel      = &errs.Departure{Exited: true, Cause: errors.New("it closed the channel, or its communicator")}
	errChannelClosed = channelClosedError{}
)

type channelClosedError struct{}

func (channelClosedError) Error() string { return "channel closed" }
func (channelClosedError) Unwrap() error { return errs.ErrClosed }

// Each end says Shut, or End, once it will never touch the other's memory again. An end
// that has both said and heard that, or whose peer is fenced, leaves the link. Its
// memory goes once the program has no use for it either.
type parting struct {
	committing bool // Commit has it, and settles it afterwards
	linked     bool
	leaving    bool // it says Shut once nothing is queued
	stopped    bool // what is queued is dropped
	closed     bool // by its own Close, so a sender says End

	saidShut, heardShut bool
	saidEnd             bool
}

// isOpen reports whether records other than Shut may come.
func (ch *Channel) isOpen() bool { return ch.share > 0 && !ch.heardShut }

// Close is engine.Channel.Close.
func (ch *Channel) Close(ctx context.Context) error {
	ch.rank.sched.Lock()
	defer ch.rank.host.Unlock()
	first := ch.barred == nil && ch.set.halted == nil
	ch.closed = ch.closed || first
	ch.bar(errChannelClosed)
	for ch.sending && ch.closed && ch.linked && ch.set.halted == nil {
		if err := ch.wait(ctx); err != nil {
			return ch.giveUp(err)
		}
	}
	switch died, ok := errors.AsType[*errs.PeerError](ch.ended); {
	case !first || !ch.sending:
	case ch.set.halted != nil && !ch.saidEnd:
		return ch.refusal()
	case ok && !died.Exited:
		return cmp.Or(ch.set.halted, error(died)) // A rank that closes its world cuts the links itself.
	}
	return nil
}

// giveUp drops what Close has had no time to send.
func (ch *Channel) giveUp(cause error) error {
	unsent := ch.queued
	if unsent == 0 {
		return nil
	}
	ch.stop()
	return fmt.Errorf("dropped %d messages of %v: %w", unsent, ch, cause)
}

// bar ends the program's use of ch. What a sender has released still goes.
func (ch *Channel) bar(why error) {
	ch.barred, ch.leaving = why, true
	if ch.sending {
		ch.settle()
		return
	}
	for ch.ready.Len() > 0 {
		s := ch.ready.First().Value
		s.node.Remove()
		ch.recycle(s)
	}
	ch.stop()
}

// stop drops the transfers that are queued, except one that a device may be at work on.
func (ch *Channel) stop() {
	ch.stopped, ch.leaving = true, true
	if ch.queued > 0 {
		queue := &ch.level.pulls
		if ch.sending {
			queue = &ch.level.sends
		}
		spare := ch.moving
		for _, s := range queue.AppendTo(nil) {
			switch {
			case s.channel != ch:
			case spare:
				spare = false
			default:
				ch.dequeue(s)
			}
		}
	}
	ch.settle()
}

func (ch *Channel) onShut(step wire.Step) {
	ch.heardShut, ch.leaving = true, true
	ch.abandonFilling()
	if ch.link.recent == ch {
		ch.link.recent = nil
	}
	switch {
	case ch.ended != nil:
	case step == wire.End && !ch.sending:
		ch.ended = io.EOF
	default:
		ch.ended = leftChannel.Of(ch.peerRank())
	}
	if ch.sending {
		ch.stop()
	} else {
		ch.settle()
	}
}

// settle takes whatever steps of parting have become possible.
func (ch *Channel) settle() {
	ch.wake()
	if ch.committing {
		return
	}
	if ch.linked && ch.leaving && ch.queued == 0 {
		if ch.sending && ch.closed && !ch.stopped {
			ch.saidEnd = true
			ch.post(wire.End, nil)
		} else if ch.peerID != 0 {
			ch.post(wire.Shut, nil)
		}
		ch.saidShut = true
		if ch.heardShut || ch.block == nil {
			ch.unlink()
		}
	}
	if !ch.linked && ch.held == 0 && ch.ready.Len() == 0 {
		ch.node.Remove()
		if r := ch.rank; ch.block != nil {
			r.memory.Free(ch.block)
			r.bytes -= len(ch.block)
			ch.block, ch.slots, ch.free, ch.lent = nil, nil, nil, nil
		}
	}
}

func (ch *Channel) unlink() {
	l := ch.link
	ch.linked, ch.saidShut = false, true
	ch.unexpose()
	delete(l.channels, ch.id)
	if ch.level != nil {
		l.leaveLevel(ch.level)
	}
}

// Depart ends the channels of a peer that can no longer reach our memory.
func (l *Link) Depart(how *errs.Departure) {
	if l == nil {
		return
	}
	l.departed, l.recent, l.landing = true, nil, nil
	for _, ch := range list.ByKey(l.channels) {
		if ch.ended == nil || ch.queued > 0 && !ch.sending {
			ch.ended = how.Of(ch.peerRank())
		}
		ch.abandonFilling()
		ch.moving, ch.pending = false, false
		ch.unlink()
		ch.stop()
	}
}

// HandedOver reports whether the peer has, or will get, every released message.
func (l *Link) HandedOver() bool {
	if l == nil {
		return true
	}
	for _, ch := range l.channels {
		// The receiver has copied its share of a message once it frees the slot, or says Shut.
		if ch.sending && (ch.queued > 0 || ch.share < ch.size && ch.away > 0 && !ch.stopped) {
			return false
		}
	}
	return true
}

// Halt ends the channels of a communicator that has been closed or revoked, with the error for that.
func (s *Set) Halt(why error) {
	s.declared, s.halted = nil, why
	if s.stopReading != nil {
		s.stopReading()
	}
	for _, ch := range s.channels.AppendTo(nil) {
		ch.bar(why)
		if errors.Is(why, errs.ErrRevoked) {
			ch.stop()
		}
	}
}
