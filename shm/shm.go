// Package shm is the transport between processes on one node.
//
// Each rank has a segment (segment.go) with its inbox, its lanes and the cells that
// it sends from, which peers map from a memfd passed over a Unix socket (join.go).
// The socket stays, as a doorbell and to report the peer's end (ending.go). Records go through
// package eager (link.go, fastpath.go, lanes.go), in lanes for the busiest senders
// (lending.go). What a burst adds to the segment is given back (memory.go).
//
// Long messages have three movers: a plain copy if the peer's buffer is from Alloc,
// and process_vm_readv or writev if not (move.go), both without the peer's help;
// and the core's relay, in which both sides copy at once, through a lane.
//
// It is a part of the engine; programs import package engine instead.
package shm

import (
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/transport"
)

// pollBatch bounds the records taken from one lane before the next has its turn.
const pollBatch = 64

type shm struct {
	host  transport.Host
	arena *arena.Arena
	file  int
	own   segment

	armed       *atomic.Uint64
	sleeps      uint64 // the times that it has been armed
	inbox       eager.Inbox
	cells       *eager.Cells
	links       []*link // by slot; nil unless started and not yet released
	lanes       [laneCount]lane
	active      []*lane // those being written
	clock       uint64  // counts the records that came through the inbox
	volume      int     // bytes through the lanes since their last review
	full        []*link // have refused a record
	written     *link   // its lane may want preparing
	streak, lag int     // The records read from taken in a row since the last write, and the pauses that are due; see idle.
	taken       *lane   // The last record came from it.
	pins        pins
	fence       atomic.Uint32

	refusalNoticed bool
	trimmer        trimmer

	// Join runs without the core's lock.
	joining    sync.Mutex
	usedSlots  int // The slots from this one on have never been taken.
	freeSlots  []int
	neighbours map[name]*neighbour
}

// Open returns a transport for links to so many peers at once, whose Alloc memory is in memory.
func Open(host transport.Host, memory *arena.Arena, peers int) (transport.Transport, error) {
	// A link keeps its slot until both ends have closed it, so this leaves some to spare.
	slots := min(2*peers+16, maxSlots)
	file, err := arena.NewFile("tryst-channels", segmentSize(slots))
	if err != nil {
		return nil, err
	}
	own, err := mapSegment(file, slots)
	if err != nil {
		return nil, errors.Join(err, unix.Close(file))
	}
	_, _ = rand.Read(own.witness()) // which never fails
	t := &shm{host: host, arena: memory, file: file, own: own, armed: own.armed(), inbox: eager.NewInbox(own.inbox())}
	t.neighbours = map[name]*neighbour{}
	t.cells = eager.NewCells(own.cells(), t.trimLater)
	return t, nil
}

// AllowLauncher lets the descendants of a process reach this one's memory, where Yama
// would allow only this one's ancestors.
func AllowLauncher(pid int) {
	// Everything descends from process 1. Without Yama the call fails, and is not needed.
	if pid > 1 {
		_ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(pid), 0, 0, 0)
	}
}

func (t *shm) Name() string    { return "shm" }
func (t *shm) Device() string  { return "memfd" }
func (t *shm) Network() string { return "unix" }

func (t *shm) Poll() (worked bool) {
	if l := t.written; l != nil && l.replyDue {
		l.holdBack()
	}
	for i, lane := range t.active {
		if !lane.reader.Ready() {
			continue
		}
		worked = true
		if !t.readLane(lane, pollBatch) {
			// It goes last, or a stream in it would keep the others from ever being read.
			last := len(t.active) - 1
			t.active[i], t.active[last] = t.active[last], lane
			break
		}
	}
	if t.inbox.Ready() {
		t.readInbox()
		return true
	}
	if !worked {
		t.idle()
	}
	return worked
}

func (t *shm) readInbox() {
	arrivals, err := t.inbox.Take()
	if err != nil {
		// Anyone's records may have been lost with the rest of the stack.
		for _, l := range t.links {
			if l != nil {
				l.fail(err)
			}
		}
	}
	for _, a := range arrivals {
		t.clock++
		t.links[a.Sender].onCell(a)
	}
}

func (t *shm) Arm() bool {
	// Stores to these words are ordered before the loads that follow, as a sender's
	// record is before its look at them. So one side sees the other.
	t.sleeps++
	t.armed.Store(t.sleeps)
	waiting := len(t.full)
	t.full = slices.DeleteFunc(t.full, func(l *link) bool {
		if !l.broken {
			l.there.wantsRoom.Store(1)
		}
		l.full = !l.broken && !l.hasMoved()
		return !l.full
	})
	if len(t.full) < waiting {
		return t.disarm()
	}
	for _, lane := range t.active {
		if lane.reader.Ready() {
			return t.disarm()
		}
	}
	return !t.inbox.Ready() || t.disarm()
}

func (t *shm) disarm() bool {
	t.armed.Store(0)
	return false
}

func (t *shm) Close() error {
	err := errors.Join(t.closeTimer(), arena.Unmap(t.own.memory), unix.Close(t.file))
	for _, l := range t.links {
		if l != nil {
			err = errors.Join(err, l.free())
		}
	}
	return err
}
