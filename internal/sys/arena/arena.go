// Package arena hands out memory that other processes can map: the memory of
// Alloc, and staging copies. All of it lies in one sealed memfd, so nothing is
// left behind and no file system can fill up.
//
// It is a part of the engine; programs import package engine instead.
package arena

import (
	"errors"
	"fmt"
	"math"

	"golang.org/x/sys/unix"
)

const (
	// Granule divides the start and size of every segment.
	Granule = 1 << 20
	// Segments are at least this large, so that a peer needs few mappings.
	minSegment = 64 * Granule
	alignment  = 64
)

// errTooLarge reports a request for more than the machine's memory.
var errTooLarge = errors.New("more than this machine's memory and swap")

// A Segment is a range of the file that is mapped as a whole.
type Segment struct{ Start, Size int }

type segment struct {
	Segment
	memory []byte
	// Its holes are listed by both of their ends, so that a freed block finds its neighbours.
	holeFrom, holeTo map[int]*hole
	// lent is set once a program may hold a slice of it: it is never unmapped then.
	lent bool
}

// An Arena is not safe for concurrent use, except for File.
type Arena struct {
	file     int
	size     int
	segments []*segment
	holes    holeTree
	lent     map[uintptr]int // the length of each live Alloc, by address
	staging  stagingCache
	watchers []func(pages []byte)
}

// New returns an empty arena.
func New() (*Arena, error) {
	file, err := NewFile("tryst-alloc", 0)
	if err != nil {
		return nil, err
	}
	return &Arena{file: file, lent: map[uintptr]int{}}, nil
}

// File returns the descriptor that peers map.
func (a *Arena) File() int { return a.file }

// OnDiscard has f called whenever the arena gives pages back to the kernel. Their
// addresses stay valid, but a device that holds the old pages no longer sees them.
func (a *Arena) OnDiscard(f func(pages []byte)) { a.watchers = append(a.watchers, f) }

// Alloc returns size zeroed bytes, which stay addressable for good.
func (a *Arena) Alloc(size int) ([]byte, error) {
	s, block, err := a.carve(size)
	if err != nil {
		return nil, err
	}
	// The program may have written to it after an earlier Free.
	if err := a.zero(block); err != nil {
		a.restore(block)
		return nil, err
	}
	s.lent = true
	a.lent[Address(block)] = size
	return block, nil
}

// Free takes back a slice exactly as Alloc gave it, and reports false for any other.
func (a *Arena) Free(block []byte) bool {
	if size, ok := a.lent[Address(block)]; !ok || size != len(block) {
		return false
	}
	delete(a.lent, Address(block))
	a.release(block)
	return true
}

// Locate returns the segment that holds all of b, and b's offset in it.
func (a *Arena) Locate(b []byte) (where Segment, offset int, ok bool) {
	if s, offset := a.find(b); s != nil {
		return s.Segment, offset, true
	}
	return Segment{}, 0, false
}

func (a *Arena) find(b []byte) (*segment, int) {
	for _, s := range a.segments {
		if offset := Address(b) - Address(s.memory); offset < uintptr(s.Size) && int(offset)+len(b) <= s.Size {
			return s, int(offset)
		}
	}
	return nil, 0
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// carve takes a block from the start of the smallest hole that fits.
func (a *Arena) carve(size int) (*segment, []byte, error) {
	h := a.holes.bestFit(size)
	if h == nil {
		if err := a.grow(size); err != nil {
			return nil, nil, err
		}
		h = a.holes.bestFit(size)
	}
	a.holes.remove(h)
	if rest := h.from + roundUp(size, alignment); rest < h.to {
		a.holes.add(h.segment, rest, h.to)
	}
	return h.segment, h.segment.memory[h.from : h.from+size : h.from+size], nil
}

// MachineMemory returns the bytes of memory and swap that the machine has.
func MachineMemory() int {
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) != nil {
		return math.MaxInt / 4
	}
	return int(machine.Totalram+machine.Totalswap) * int(machine.Unit)
}

// grow adds a segment, which is one hole of at least need bytes.
func (a *Arena) grow(need int) error {
	// The file is sparse, so the kernel would agree to any size and kill us later.
	if need > MachineMemory() {
		return errTooLarge
	}
	// Growing in proportion keeps the segments few.
	size := roundUp(max(need, minSegment, a.size/4), Granule)
	if err := unix.Ftruncate(a.file, int64(a.size+size)); err != nil {
		return fmt.Errorf("grow shared memory: %w", err)
	}
	s := &segment{Segment: Segment{a.size, size}, holeFrom: map[int]*hole{}, holeTo: map[int]*hole{}}
	a.size += size
	var err error
	if s.memory, err = Map(a.file, s.Start, size); err != nil {
		return err
	}
	a.segments = append(a.segments, s)
	a.holes.add(s, 0, size)
	return nil
}

// zero clears block, giving its whole pages back to the kernel.
func (a *Arena) zero(block []byte) error {
	s, offset := a.find(block)
	page := unix.Getpagesize()
	from, to := roundUp(offset, page), (offset+len(block))/page*page
	if from >= to {
		clear(block)
		return nil
	}
	clear(s.memory[offset:from])
	clear(s.memory[to : offset+len(block)])
	for _, f := range a.watchers {
		f(s.memory[from:to])
	}
	const punch = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	if err := unix.Fallocate(a.file, punch, int64(s.Start+from), int64(to-from)); err != nil {
		return fmt.Errorf("clear shared memory: %w", err)
	}
	return nil
}

func (a *Arena) release(block []byte) {
	_ = a.zero(block) // failing only keeps the pages until their next use
	a.restore(block)
}

// restore makes a hole of block, together with the holes that it touches.
func (a *Arena) restore(block []byte) {
	s, from := a.find(block)
	to := from + roundUp(len(block), alignment)
	if previous := s.holeTo[from]; previous != nil {
		a.holes.remove(previous)
		from = previous.from
	}
	if next := s.holeFrom[to]; next != nil {
		a.holes.remove(next)
		to = next.to
	}
	a.holes.add(s, from, to)
}

// Close frees the memory. What Alloc gave reads as zeros from then on.
func (a *Arena) Close() error {
	var err error
	for _, s := range a.segments {
		if s.lent {
			err = errors.Join(err, blank(s.memory))
		} else {
			err = errors.Join(err, Unmap(s.memory))
		}
	}
	a.segments, a.holes, a.lent, a.staging = nil, holeTree{}, nil, stagingCache{}
	return errors.Join(err, unix.Close(a.file))
}
