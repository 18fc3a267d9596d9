package wire

import (
	"encoding/binary"
	"math"
	"time"
)

// A Kind is a record's first byte.
type Kind uint8

// The comments name the fields of Control that each kind uses. Envelopes are
// numbered from 1 per ordered pair of ranks, by counting; Seq is such a number.
const (
	// Envelopes.

	Short Kind = iota + 1 // a whole message: Envelope, then the bytes
	Long                  // an eager message in parts: Context, Tag, Length; More records follow
	RTS                   // a message that stays behind: Protocol, Context, Tag, Length, Compute, Region, Offset

	// Bytes, after a Piece header.

	More    // the next part of a Long message
	Data    // relayed bytes of message Seq, at Offset
	Payload // the whole of a small message whose envelope went ahead
	Members // a part of the list of ranks that belongs to the next Agreement

	// Steps of a rendezvous.

	RTR       // a receive is posted: Context, Tag, Seq (envelopes seen), Offset (receives ahead), Length, Compute, Region
	CTS       // message Seq is matched: Length, Compute, Region
	Share     // read message Seq from Offset on: Region
	Staged    // message Seq has been copied to Region
	Fetch     // relay message Seq from Offset up to Length
	Written   // the sender's part of message Seq is in place
	Taken     // the receiver has its part of message Seq, after copying for Length nanoseconds: Compute
	Retract   // take back message Seq, if it is unmatched
	Retracted // message Seq is taken back
	Refused   // the communicator of message Seq is closed
	Withdraw  // forget the RTRs with Context and Tag
	Withdrawn // they are forgotten

	// Flow control.

	Credit  // Length bytes and Offset envelopes have been received
	Stalled // the sender may send no more envelopes
	Recall  // release the credit that you have beyond the initial amount
	Release // the sender gives up Length bytes of its credit

	// Membership.

	Hello     // the first record on a link
	Goodbye   // the sender is closing
	Died      // rank Offset has died; Seq is one more than the rank that saw it, or 0
	Join      // the sender uses the receiver's Context, and calls it Offset
	Leave     // the sender has closed the receiver's Context
	Exits     // some rank has closed the world
	Revoked   // Context is revoked
	Agreement // a message of Context's agreement number Seq: its step in Length, ballot in Offset and flags in Tag
	Broken    // Context's collectives fail from number Seq on, through rank Offset, for the cause in Tag

	// Checking.

	SendInfo      // after a Piece header, the source line of the next envelope's send: its number in Seq if it blocks, reflect.Kind in Offset
	DeadlockProbe // does send Seq wait for send Length of rank Offset? Tag is the hops left; Sync asks about the present

	// Clocks.

	AskTime // what does your clock show, or with Sync the job's? Seq is the asker's time, and Tag counts down a series
	Time    // the same record, returned: it shows Length nanoseconds, give or take Offset
)

// Flags qualify a record.
type Flags uint8

const (
	// Sync on a Short asks for Taken once it is matched.
	Sync Flags = 1 << iota
	// Charged on a Payload says that it used credit.
	Charged
	// Shared says that the record's Region is memory from Alloc.
	Shared
	// Relay asks for (RTR, CTS) or announces (RTS, Share) a cooperative transfer
	// through the channel instead of one in two halves.
	Relay
	// Crossed on a CTS says that the receive had sent an RTR, which came too late.
	Crossed
	// Last on a Data record stands for the Written that would follow it.
	Last
	// Checking on a Hello says that the rank checks the others.
	Checking
	// Begun on an RTS says that the sender has had an RTR, and may be writing.
	Begun
	// Punctual on a Taken says that the receive had been posted when the RTS came.
	Punctual = Sync
)

// Sizes of the fixed parts of records.
const (
	// MaxHead is the longest head that has a body after it.
	MaxHead      = 32
	EnvelopeSize = 16
	PieceSize    = 24
	controlSize  = 40
	// MaxControlSize is that of a control record with a Region.
	MaxControlSize = controlSize + 24
)

var le = binary.LittleEndian

// An Envelope heads a Short record.
type Envelope struct {
	Flags        Flags
	Context, Tag uint32
}

// Put writes the header of a Short record.
func (e Envelope) Put(b *[EnvelopeSize]byte) {
	le.PutUint64(b[0:], e.firstWord())
	le.PutUint64(b[8:], uint64(e.Tag))
}

// Words returns the same header as two little-endian words.
func (e Envelope) Words() (first, second uint64) { return e.firstWord(), uint64(e.Tag) }

func (e Envelope) firstWord() uint64 {
	return uint64(Short) | uint64(e.Flags)<<8 | uint64(e.Context)<<32
}

// ParseEnvelope reads the header of a Short record.
func ParseEnvelope(b []byte) (Envelope, bool) {
	if len(b) < EnvelopeSize {
		return Envelope{}, false
	}
	e := Envelope{Flags: Flags(b[1]), Context: le.Uint32(b[4:]), Tag: le.Uint32(b[8:])}
	return e, e.Tag <= math.MaxInt32
}

// ParsePlain is ParseEnvelope for a record of any kind. It accepts only a Short with no flags.
func ParsePlain(b []byte) (Envelope, bool) {
	if len(b) < EnvelopeSize {
		return Envelope{}, false
	}
	return Envelope{Context: le.Uint32(b[4:]), Tag: le.Uint32(b[8:])}, le.Uint16(b) == uint16(Short) && b[11] < 0x80
}

// A Piece heads a More, Data, Payload, Members or SendInfo record.
type Piece struct {
	Kind   Kind
	Flags  Flags
	Seq    uint64
	Offset int
}

// Put writes the header.
func (p Piece) Put(b *[PieceSize]byte) {
	le.PutUint64(b[0:], uint64(p.Kind)|uint64(p.Flags)<<8)
	le.PutUint64(b[8:], p.Seq)
	le.PutUint64(b[16:], uint64(p.Offset))
}

// ParsePiece reads the header. Offset is never negative.
func ParsePiece(b []byte) (Piece, bool) {
	if len(b) < PieceSize {
		return Piece{}, false
	}
	p := Piece{Kind: Kind(b[0]), Flags: Flags(b[1]), Seq: le.Uint64(b[8:]), Offset: int(le.Uint64(b[16:]))}
	return p, p.Offset >= 0
}

// Control is a record of any other kind.
type Control struct {
	Kind           Kind
	Flags          Flags
	Protocol       uint8 // It is a rendezvous.Protocol.
	Context, Tag   uint32
	Compute        time.Duration // how long the sender of the record expects to compute before it waits
	Seq            uint64
	Length, Offset int
	Region         Region
}

// Put encodes c in b and returns the part used. Compute saturates near four seconds.
func (c *Control) Put(b *[MaxControlSize]byte) []byte {
	le.PutUint64(b[0:], uint64(c.Kind)|uint64(c.Flags)<<8|uint64(c.Protocol)<<16|uint64(c.Context)<<32)
	le.PutUint64(b[8:], uint64(c.Tag)|uint64(min(c.Compute, math.MaxUint32))<<32)
	le.PutUint64(b[16:], c.Seq)
	le.PutUint64(b[24:], uint64(c.Length))
	le.PutUint64(b[32:], uint64(c.Offset))
	if c.Region == (Region{}) {
		return b[:controlSize]
	}
	le.PutUint64(b[40:], c.Region.Addr)
	le.PutUint64(b[48:], c.Region.Len)
	le.PutUint64(b[56:], c.Region.Key)
	return b[:]
}

// Parse decodes b into c. If it returns true, Tag, Length and Offset are in range.
func (c *Control) Parse(b []byte) bool {
	switch len(b) {
	case controlSize:
		c.Region = Region{}
	case MaxControlSize:
		c.Region = Region{Addr: le.Uint64(b[40:]), Len: le.Uint64(b[48:]), Key: le.Uint64(b[56:])}
	default:
		return false
	}
	c.Kind, c.Flags, c.Protocol = Kind(b[0]), Flags(b[1]), b[2]
	c.Context, c.Tag = le.Uint32(b[4:]), le.Uint32(b[8:])
	c.Compute = time.Duration(le.Uint32(b[12:]))
	c.Seq = le.Uint64(b[16:])
	c.Length, c.Offset = int(le.Uint64(b[24:])), int(le.Uint64(b[32:]))
	return c.Tag <= math.MaxInt32 && c.Length >= 0 && c.Offset >= 0
}
