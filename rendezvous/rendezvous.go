// Package rendezvous holds the protocols for messages that are too long to
// travel with their envelope, one file each, as state machines with no I/O, clock
// or goroutine. Events come in as method calls, and actions leave through a Port.
//
// Every protocol ends alike. The sender writes the front of the message and says
// Written; the receiver reads the back and says Taken; either part may be absent.
// The protocols differ in who learns the other's Region, and when.
//
// It is a part of the engine; programs import package engine instead.
package rendezvous

import (
	"errors"

	"github.com/tryst/tryst/internal/wire"
)

// ErrOutOfTurn reports a record that the peer could not have sent in this state.
var ErrOutOfTurn = errors.New("a rendezvous record came out of turn")

// A Port carries out one side's actions for one message.
type Port interface {
	// Post sends a record about the message to the peer.
	Post(record wire.Control)
	// Expose makes this side's bytes available to the peer until Finish.
	Expose() (wire.Region, wire.Flags)
	// Move starts to copy bytes [from, to) of the message, into peer on the sending
	// side and out of it on the receiving side. Moved follows, but not from within.
	// With the zero Region the bytes are relayed.
	Move(peer wire.Region, from, to int)
	// Finish ends this side. It is the machine's last action.
	Finish()
}

// parts is what both sides keep: whose part of the message is outstanding.
type parts struct {
	port     Port
	protocol wire.Protocol
	length   int // the bytes that move: the message, or as much of it as fits
	mine     bool
	theirs   bool
}

// Protocol returns the protocol that runs, as far as it is settled.
func (p *parts) Protocol() wire.Protocol { return p.protocol }

// PeerMoves reports whether the peer may still be moving its part.
func (p *parts) PeerMoves() bool { return p.theirs }

func (p *parts) move(peer wire.Region, from, to int) {
	p.mine = true
	p.port.Move(peer, from, to)
}

func (p *parts) moved(report wire.Kind) {
	p.mine = false
	p.port.Post(wire.Control{Kind: report})
	if !p.theirs {
		p.port.Finish()
	}
}

func (p *parts) peerMoved() error {
	if !p.theirs {
		return ErrOutOfTurn
	}
	p.theirs = false
	if !p.mine {
		p.port.Finish()
	}
	return nil
}

func (p *parts) postExposed(record wire.Control) {
	region, flags := p.port.Expose()
	record.Region, record.Flags = region, record.Flags|flags
	p.port.Post(record)
}

// A Sender is the sending side of one message.
type Sender struct {
	parts
	open bool // a CTS may come
}

// NewSender returns the state before a message's first record.
func NewSender(port Port, length int) Sender {
	return Sender{parts: parts{port: port, length: length}}
}

// Open reports whether a CTS would be acted on.
func (s *Sender) Open() bool { return s.open }

// Moved is the event that the sender's part is in place.
func (s *Sender) Moved() { s.moved(wire.Written) }

// Taken is the event that the receiver has read its part.
func (s *Sender) Taken() error { return s.peerMoved() }

// aim settles the protocol once the receive is known, from its RTR or CTS.
func (s *Sender) aim(protocol wire.Protocol, target *wire.Control) {
	s.protocol, s.open, s.theirs = protocol, false, false
	s.length = min(s.length, target.Length)
}

// A Receiver is the receiving side of one message.
type Receiver struct {
	parts
	open bool // Share or Staged may come
}

// NewReceiver returns the state of a receive that takes length bytes of a message.
func NewReceiver(port Port, length int) Receiver {
	return Receiver{parts: parts{port: port, length: length}}
}

// Moved is the event that the receiver's part is in place.
func (r *Receiver) Moved() { r.moved(wire.Taken) }

// Written is the event that the sender has written its part.
func (r *Receiver) Written() error { return r.peerMoved() }
