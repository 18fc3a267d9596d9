package rendezvous

import (
	"strconv"

	"github.com/tryst/tryst/internal/wire"
)

// A Protocol is a way of getting a message's bytes to its receiver. Traces store these numbers, so a
// new one goes just before NumProtocols.
type Protocol uint8

// Auto is no protocol, but the setting that leaves the choice to the selector.
const (
	Auto Protocol = iota
	Eager
	SenderGet
	SenderPut
	ReceiverPut
	Hybrid
	Cooperative
	NumProtocols

	// FirstCome ends as one of the others, so it cannot be forced and no trace has its number.
	FirstCome = NumProtocols
)

// table has a row for each protocol. Settings, profiles, the selector, the tools and the simulation all read it.
var table = [...]spec{
	Auto:        {name: "auto"},
	Eager:       eager,
	SenderGet:   senderGet,
	SenderPut:   senderPut,
	ReceiverPut: receiverPut,
	Hybrid:      hybrid,
	Cooperative: cooperative,
	FirstCome:   firstCome,
}

// A spec is all that there is to a protocol.
type spec struct {
	name     string
	needsRTR bool
	buffers  bool // The engine stages the message as soon as start has returned.
	mayStage bool // It may do so later, since the receiver reads nothing that Seize does not know of.
	together bool
	claims   bool

	// start takes the sender's first step. The announcement is an RTS, or after a CTS a Share. The
	// target is that CTS or an RTR, and is zero if the receive is not known. Records go by value, since
	// a pointer would escape to the heap through these calls.
	start func(s *Sender, plan Plan, announcement, target wire.Control)
	// accept takes the receiver's first step, once the announcement has found its receive.
	accept func(r *Receiver, announcement wire.Control) error
	// play takes a message through the cost model. A protocol that claims has none, as it needs no prediction.
	play func(t *Transfer)
}

// String returns the name that settings and statistics use.
func (p Protocol) String() string {
	if int(p) >= len(table) {
		return "protocol " + strconv.Itoa(int(p))
	}
	return table[p].name
}

// NeedsRTR reports whether the sender starts by moving bytes, and so must know the receive. If it has
// no RTR, it begins as SenderPut and waits for a CTS.
func (p Protocol) NeedsRTR() bool { return table[p].needsRTR }

// Buffers reports whether the send can end before it is matched, which an Ssend may not.
func (p Protocol) Buffers() bool { return table[p].buffers }

// Together reports whether the message ends only once both sides have come to wait.
func (p Protocol) Together() bool { return table[p].together }

// Claims reports whether the sender needs a Claim.
func (p Protocol) Claims() bool { return table[p].claims }

// All yields every rendezvous.
func All(yield func(Protocol) bool) {
	for p := Eager + 1; int(p) < len(table) && yield(p); {
		p++
	}
}

// Forceable lists the values of the protocol setting: Auto, and then each rendezvous.
func Forceable() []Protocol {
	protocols := []Protocol{Auto}
	for p := Eager + 1; p < NumProtocols; p++ {
		protocols = append(protocols, p)
	}
	return protocols
}
