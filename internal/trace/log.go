package trace

import (
	"encoding/binary"
	"time"

	"github.com/tryst/tryst/rendezvous"
)

// MaxLog is the length in bytes at which a Log is full. That is about half a million calls.
const MaxLog = 8 << 20

// A Log has every operation of a rank, in the order in which they ended, until it is full. A replay
// needs them all, so they are packed: each is the varints that add writes.
type Log struct {
	Packed []byte
	// Full says that later operations are missing.
	Full bool
}

// A Kind is what an Operation does.
type Kind uint8

// The kinds.
const (
	Sends Kind = iota
	Receives
	Joins // It is a rank's part in a collective.
	NumKinds
)

// An Operation is one end of a message, or one rank's part in a collective.
type Operation struct {
	Kind     Kind
	Protocol rendezvous.Protocol
	Shared   bool // The buffer is from Alloc.
	Site     int
	// Peer and Number are as in Message. In a collective they are the same on all of its ranks: the
	// communicator's first rank, and that rank's number for the communicator and the call.
	Peer   int
	Number uint64
	// Size counts, in a blocking collective, the bytes of the long messages that carried it.
	Size int
	// The call that starts it runs from Start to Posted, and the wait in which it ends from Wait to End.
	// In a blocking call Posted and Wait equal Start. The times count from the rank's Start.
	Start, Posted, Wait, End time.Duration
}

// Blocks reports whether one call starts the operation and waits for it.
func (o *Operation) Blocks() bool { return o.Wait == o.Start }

// The fields of a packed Operation, and the bits of the first.
const (
	packedFields           = 9
	kindBits, sharedBit    = 3, 4
	protocolShift          = 3
	longestPackedOperation = packedFields * binary.MaxVarintLen64
)

// add appends o, whose Start is stored as its distance from previous, that of the operation before.
func (l *Log) add(o *Operation, previous time.Duration) {
	if len(l.Packed) > MaxLog-longestPackedOperation {
		l.Full = true
		return
	}
	head := int64(o.Kind) | int64(o.Protocol)<<protocolShift
	if o.Shared {
		head |= sharedBit
	}
	for _, field := range [packedFields]int64{
		head, int64(o.Site), int64(o.Peer), int64(o.Number), int64(o.Size),
		int64(o.Start - previous), int64(o.Posted - o.Start), int64(o.Wait - o.Posted), int64(o.End - o.Wait),
	} {
		l.Packed = binary.AppendVarint(l.Packed, field)
	}
}

// Operations yields them in order. If the log is damaged, the last one has the Kind NumKinds.
func (l *Log) Operations(yield func(Operation) bool) {
	var o Operation
	for rest := l.Packed; len(rest) > 0; {
		var fields [packedFields]int64
		for i := range fields {
			field, length := binary.Varint(rest)
			if length <= 0 {
				yield(Operation{Kind: NumKinds})
				return
			}
			fields[i], rest = field, rest[length:]
		}
		head := fields[0]
		o.Kind, o.Shared, o.Protocol = Kind(head&kindBits), head&sharedBit != 0, rendezvous.Protocol(head>>protocolShift)
		o.Site, o.Peer, o.Number, o.Size = int(fields[1]), int(fields[2]), uint64(fields[3]), int(fields[4])
		o.Start += time.Duration(fields[5])
		o.Posted = o.Start + time.Duration(fields[6])
		o.Wait = o.Posted + time.Duration(fields[7])
		o.End = o.Wait + time.Duration(fields[8])
		if !yield(o) {
			return
		}
	}
}
