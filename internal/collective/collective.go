// Package collective holds the algorithms of collective calls, on bytes. Each
// takes a number of steps that is logarithmic in the number of ranks.
//
// It is a part of the engine; programs import package engine instead.
package collective

import (
	"math/bits"
	"slices"
)

// Nobody as a rank leaves out a half of Exchange.
const Nobody = -1

// A Group is the ranks of one collective call.
type Group interface {
	Rank() int
	Size() int
	// Exchange sends out to dst while it receives exactly len(in) bytes from src.
	Exchange(dst int, out []byte, src int, in []byte) error
}

// Barrier is a dissemination barrier: after step k a rank has heard, at first or
// second hand, from the 2^k ranks before it.
func Barrier(g Group) error {
	rank, size := g.Rank(), g.Size()
	for distance := 1; distance < size; distance *= 2 {
		if err := g.Exchange((rank+distance)%size, nil, (rank+size-distance)%size, nil); err != nil {
			return err
		}
	}
	return nil
}

// Bcast passes buf down a binomial tree.
func Bcast(g Group, root int, buf []byte) error {
	size := g.Size()
	place := (g.Rank() + size - root) % size
	span := 1 << bits.Len(uint(size-1)) // of the subtree below place
	if place > 0 {
		span = place & -place
		if err := g.Exchange(Nobody, nil, (place-span+root)%size, buf); err != nil {
			return err
		}
	}
	for span /= 2; span > 0; span /= 2 {
		if child := place + span; child < size {
			if err := g.Exchange((child+root)%size, buf, Nobody, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// Allreduce combines buf across ranks by recursive doubling, with scratch as room
// for a second buffer. Both partners of a step give combine the same arguments in
// the same order, so every rank ends with the same bits.
func Allreduce(g Group, buf, scratch []byte, combine func(acc, in []byte)) error {
	rank := g.Rank()
	core := 1 << (bits.Len(uint(g.Size())) - 1)
	// Ranks past the largest power of two take part through a stand-in.
	if rank >= core {
		if err := g.Exchange(rank-core, buf, Nobody, nil); err != nil {
			return err
		}
		return g.Exchange(Nobody, nil, rank-core, buf)
	}
	extra := rank + core
	if extra >= g.Size() {
		extra = Nobody
	} else {
		if err := g.Exchange(Nobody, nil, extra, scratch); err != nil {
			return err
		}
		combine(buf, scratch)
	}
	acc, in, swapped := buf, scratch, false
	for distance := 1; distance < core; distance *= 2 {
		partner := rank ^ distance
		if err := g.Exchange(partner, acc, partner, in); err != nil {
			return err
		}
		if partner < rank {
			acc, in, swapped = in, acc, !swapped
		}
		combine(acc, in)
	}
	if swapped {
		copy(buf, acc)
	}
	if extra == Nobody {
		return nil
	}
	return g.Exchange(extra, buf, Nobody, nil)
}

// Allgather returns every rank's part, all of one length, in rank order. It is
// Bruck's algorithm: each step doubles a run of parts that begins with our own.
func Allgather(g Group, part []byte) ([]byte, error) {
	rank, size, unit := g.Rank(), g.Size(), len(part)
	parts := make([]byte, size*unit)
	copy(parts, part)
	for have := 1; have < size; have *= 2 {
		n := min(have, size-have) * unit
		if err := g.Exchange((rank+size-have)%size, parts[:n], (rank+have)%size, parts[have*unit:][:n]); err != nil {
			return nil, err
		}
	}
	first := (size - rank) * unit
	return slices.Concat(parts[first:], parts[:first]), nil
}
