// Package eager holds the channels through which small records reach a rank, as
// structures in memory that the sender and the receiver both map.
//
// A rank has one Inbox that all its senders share. A sender fills a cell from its
// own Cells and publishes it with one compare-and-swap, so it never holds anything
// that another sender needs, and may be stopped or killed at any point. A few busy
// senders are lent a lane instead: a ring with one writer, in which a record costs
// one cache line. Records vary in length in both.
//
// Over RDMA, the senders of a node divide one ring of the receiver's (ring.go, ringtable.go).
//
// Whatever is read from shared memory is checked before it is used as a length or
// an offset.
//
// It is a part of the engine; programs import package engine instead.
package eager

import (
	"encoding/binary"
	"errors"

	"github.com/tryst/tryst/internal/sys/cpu"
	"github.com/tryst/tryst/internal/wire"
)

const (
	// MaxBody is the longest body of a record.
	MaxBody = 16 << 10
	// MaxRecord is the longest record, with its head.
	MaxRecord = MaxBody + wire.MaxHead
	// Burst is how many records of small messages a sender can leave with a peer that is not
	// reading: the 64 that a program may count on, and a few control records.
	Burst = 72
	// Apart is the distance that keeps two words from sharing a cache line, or a
	// pair of lines that is fetched together.
	Apart = 128

	line = cpu.CacheLine
)

// ErrCorrupt reports shared memory that no correct peer could have written.
var ErrCorrupt = errors.New("a shared channel is corrupt")

// Head returns the bytes of a head of two words.
func Head(first, second uint64) (head [shortHead]byte) {
	binary.LittleEndian.PutUint64(head[:], first)
	binary.LittleEndian.PutUint64(head[8:], second)
	return head
}
