// Package loopback is the link from a rank to itself, so that messages to self
// take the same paths as any other.
//
// It is a part of the engine; programs import package engine instead.
package loopback

import (
	"encoding/binary"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

const (
	chunk = 64 << 10
	// capacity bounds the queued records; the core holds any more.
	capacity = 1 << 20
	// moveStep bounds the time that one Move holds the lock.
	moveStep = 512 << 10
)

// A Link delivers its own records. Its zero value is ready.
type Link struct {
	receiver        transport.Receiver
	queued, reading []byte // records, each after its length
	exposed         map[uint64][]byte
	lastKey         uint64
}

// Start implements transport.Link, as do the methods up to Close.
func (l *Link) Start(r transport.Receiver) error {
	l.receiver, l.exposed = r, map[uint64][]byte{}
	return nil
}

// Traits describes a plain copy.
func (l *Link) Traits() transport.Traits {
	return transport.Traits{Chunk: chunk, EagerLimit: chunk, MoveRate: 16, RelayRate: 8}
}

// Send queues a record.
func (l *Link) Send(head, body []byte) bool {
	if len(l.queued) >= capacity {
		return false
	}
	l.queued = binary.LittleEndian.AppendUint32(l.queued, uint32(len(head)+len(body)))
	l.queued = append(append(l.queued, head...), body...)
	return true
}

// Flush has nobody to wake.
func (l *Link) Flush() {}

// Buffered is false, as the records end with the process that they are for.
func (l *Link) Buffered() bool { return false }

// Drained reports whether no record is queued.
func (l *Link) Drained() bool { return len(l.queued) == 0 }

// Expose enters buf in a table.
func (l *Link) Expose(buf []byte, _ bool) wire.Region {
	l.lastKey++
	l.exposed[l.lastKey] = buf
	return wire.Region{Len: uint64(len(buf)), Key: l.lastKey}
}

// Unexpose removes it.
func (l *Link) Unexpose(region wire.Region) { delete(l.exposed, region.Key) }

// Move copies a step.
func (l *Link) Move(m *transport.Move) transport.Outcome {
	local := m.Local[m.Done:min(len(m.Local), m.Done+moveStep)]
	remote := l.exposed[m.Remote.Key][m.Offset+m.Done:]
	if m.Write {
		copy(remote, local)
	} else {
		copy(local, remote)
	}
	m.Mover = "mapped"
	if m.Done += len(local); m.Done < len(m.Local) {
		return transport.Advanced
	}
	return transport.Finished
}

// Fence drops what is queued.
func (l *Link) Fence() bool {
	l.queued = nil
	return true
}

// Close has nothing to free.
func (l *Link) Close() {}

// Deliver hands over the queued records. It stands in for Flush, from which a link
// may not call its receiver.
func (l *Link) Deliver() {
	// Delivery may queue more.
	l.queued, l.reading = l.reading[:0], l.queued
	for rest := l.reading; len(rest) > 0; {
		end := 4 + binary.LittleEndian.Uint32(rest)
		l.receiver.Deliver(rest[4:end])
		rest = rest[end:]
	}
}
