// Package inspect lets a user look into running ranks.
//
// Each rank serves a Snapshot of itself (server.go) on an abstract Unix socket whose
// name says who it is (name.go). The side that asks is internal/tool/look.
//
// It is a part of the engine; programs import package engine instead.
package inspect

import (
	"strings"
	"unicode"
)

// Format is the version of a rank's reply, and of the report made of replies. Adding a field leaves it alone.
const Format = 1

// The bounds of a Snapshot. Like requests, and like messages, share a row.
const (
	MaxRows  = 256
	MaxPeers = 4096
	// MaxWaitRanks bounds the waits, and the ranks that they name, together.
	MaxWaitRanks = 16 << 10
	// MaxText is the length, in bytes, at which a Text is cut.
	MaxText = 400
)

// Any is the peer or tag of a wildcard.
const Any = -1

// A Snapshot is a rank's state at one moment. It holds no payload and no secret, and
// its ranks are those of the world.
type Snapshot struct {
	Format     int       `json:"format"`
	Closing    bool      `json:"closing"`
	Requests   []Request `json:"requests,omitempty"`
	Unexpected []Message `json:"unexpected,omitempty"`
	Waits      []Wait    `json:"waits,omitempty"`
	Peers      []Peer    `json:"peers,omitempty"`
	Revoked    []int     `json:"revoked,omitempty"` // communicators
	Omitted    Omitted   `json:"omitted"`
	// Service is set if this is not a rank, but the listeners and connections of a process.
	Service *Service `json:"service,omitempty"`

	// Activity changes whenever the rank sends or gets a message.
	Activity uint64 `json:"activity"`
	// Moving says that bytes are on their way, which needs no further call by anyone.
	Moving bool `json:"moving"`

	// As in engine.Stats.
	Messages map[Text]uint64 `json:"messages,omitempty"`
	Moved    map[Text]uint64 `json:"moved,omitempty"`
	Counters map[Text]uint64 `json:"counters,omitempty"`
	Devices  map[Text]Text   `json:"devices,omitempty"`
}

// Omitted counts what went beyond the bounds.
type Omitted struct {
	Requests   int `json:"requests"`
	Unexpected int `json:"unexpected"`
	Waits      int `json:"waits"`
	Peers      int `json:"peers"`
}

// A Message describes Count messages that are alike.
type Message struct {
	// Communicator is 0 for the world. Each rank numbers the others as it makes them.
	Communicator int `json:"communicator"`
	// Collective says that Tag is the number of a collective call, from 1.
	Collective bool `json:"collective"`
	Peer       int  `json:"peer"`
	Tag        int  `json:"tag"`
	Bytes      int  `json:"bytes"`
	State      Text `json:"state"`
	Count      int  `json:"count"`
}

// A Request describes pending calls that are alike. A receive's Bytes are its room.
type Request struct {
	Call Text `json:"call"`
	Message
	// Blocked says that a goroutine is waiting for it.
	Blocked bool `json:"blocked"`
}

// A Wait is a blocked goroutine. It goes on once, in each of Needs, one of the ranks has
// made a matching call. With no Needs it waits only for an engine or the network.
type Wait struct {
	Needs [][]int `json:"needs,omitempty"`
	// Agreement says that it is in Agree or Shrink, and cannot tell for whom it waits.
	Agreement bool `json:"agreement,omitempty"`
}

// A Peer is another rank that this one has had to do with.
type Peer struct {
	Rank      int  `json:"rank"`
	Transport Text `json:"transport,omitempty"`
	State     Text `json:"state"`
	Cause     Text `json:"cause,omitempty"`
}

// A Service has up to MaxRows listeners, and the MaxPeers oldest connections.
type Service struct {
	Listeners   []Text       `json:"listeners,omitempty"`
	Connections []Connection `json:"connections,omitempty"`
	Omitted     int          `json:"omitted"`
}

// A Connection is one that a process has accepted or dialled, and not yet closed.
type Connection struct {
	// Number counts the process's connections, from 1.
	Number    int  `json:"number"`
	Dialled   bool `json:"dialled"`
	Address   Text `json:"address"`
	Transport Text `json:"transport,omitempty"`
	State     Text `json:"state"`
	Cause     Text `json:"cause,omitempty"`
	// These count messages, ever.
	Sent     uint64 `json:"sent"`
	Received uint64 `json:"received"`
	// These are pending now.
	Sends           int    `json:"sends"`
	Receives        int    `json:"receives"`
	Unexpected      uint64 `json:"unexpected"`
	UnexpectedBytes uint64 `json:"unexpected_bytes"`
}

// Text is a string that comes out of encoding and decoding short, and safe for a terminal.
type Text string

// Clean returns s cut short, and with nothing in it that a terminal would act on.
func Clean(s string) Text {
	var text strings.Builder
	for _, r := range s {
		if text.Len() >= MaxText {
			break
		}
		switch {
		case unicode.IsSpace(r):
			r = ' '
		case !unicode.IsPrint(r):
			r = unicode.ReplacementChar
		}
		text.WriteRune(r)
	}
	return Text(text.String())
}

// MarshalText implements encoding.TextMarshaler.
func (t Text) MarshalText() ([]byte, error) { return []byte(Clean(string(t))), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Text) UnmarshalText(b []byte) error {
	*t = Clean(string(b))
	return nil
}
