package bench

// compare/twin/collective.c repeats the method of this file for MPI libraries.

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/tryst/tryst/engine"
)

// The collective kinds. Each is named after its benchmark, and runs on any number of ranks.
const (
	Allreduce Kind = "allreduce" // sums Size bytes of 32-bit integers, in place
	Bcast     Kind = "bcast"     // Size bytes from rank 0
	Alltoall  Kind = "alltoall"  // Size bytes from every rank to every rank
	Barrier   Kind = "barrier"
)

// termBytes is the size of what Allreduce sums.
const termBytes = 4

// Collective reports whether an iteration of this kind is one collective call.
func (k Kind) Collective() bool { return k == Allreduce || k == Bcast || k == Alltoall || k == Barrier }

// A Collective is the result of a collective benchmark for one size.
type Collective struct {
	Size int `json:"size"`
	// Time is over the iterations. A sample is the mean of the ranks' times in the call.
	Time Summary `json:"time"`
	// Min and Max are the mean times of the fastest rank and of the slowest.
	Min float64 `json:"min_us"`
	Max float64 `json:"max_us"`
}

func checkCollective(k Kind, sizes Sizes, ranks int) error {
	switch {
	case k == Allreduce && (sizes.Min == 0 || sizes.Min%termBytes != 0):
		return fmt.Errorf("allreduce sums 32-bit integers, so the smallest size must be a positive multiple of %d, not %d", termBytes, sizes.Min)
	case k == Alltoall && sizes.Max > maxBufferBytes/ranks:
		return fmt.Errorf("the buffers would pass the limit of %s: lower the size or the number of ranks", FormatSize(maxBufferBytes))
	}
	return nil
}

func collectiveSweep(ctx context.Context, j *job) error {
	// The report says how each rank reaches its partner, whom a collective may never need.
	c := j.comm
	if _, err := engine.Sendrecv[byte](ctx, c, partner(c), signalTags, nil, engine.AnySource, signalTags, nil); err != nil {
		return err
	}
	return j.eachSize(ctx, func(k Case) error {
		m, err := Measure(ctx, c, k)
		if err != nil {
			return err
		}
		means, err := collect(ctx, c, m.OwnMean)
		if err == nil && c.Rank() == 0 {
			j.report.Collectives = append(j.report.Collectives, Collective{k.Size, Summarize(m.Samples), slices.Min(means), slices.Max(means)})
		}
		return err
	})
}

// A member is one rank's side of a collective Case. Its timed calls allocate nothing.
type member struct {
	Case
	comm    *engine.Comm
	serial  uint64 // how often the buffers have been rewritten
	block   []byte
	in      []byte   // gets the result
	terms   []uint32 // in, for an Allreduce
	out     [][]byte // by rank, for an Alltoall
	parts   [][]byte // in, likewise
	samples []float64
}

func measureCollective(ctx context.Context, c *engine.Comm, k Case) (result Measurement, err error) {
	m, err := newMember(c, k)
	if err != nil {
		return result, fmt.Errorf("buffers for messages of %d bytes: %w", k.Size, err)
	}
	if k.Alloc {
		defer func() { err = errors.Join(err, engine.Free(c, m.block)) }()
	}
	// The first call connects the ranks, which would spoil warmUp's estimate.
	if err := m.verify(ctx); err != nil {
		return result, err
	}
	runtime.GC() // so that the buffers start no collection while the clock runs
	iterations, err := k.warmUp(ctx, 1, m.round)
	if err != nil {
		return result, err
	}
	if _, err := m.round(ctx, iterations); err != nil {
		return result, err
	}
	// Even without Validate, speed does not count if the result is wrong.
	if err := m.verify(ctx); err != nil {
		return result, err
	}
	result = Measurement{Samples: m.samples, OwnMean: Summarize(m.samples).Mean}
	for i := range result.Samples {
		result.Samples[i] /= float64(c.Size())
	}
	return result, engine.Allreduce(ctx, c, result.Samples, engine.Sum)
}

func newMember(c *engine.Comm, k Case) (m *member, err error) {
	m = &member{Case: k, comm: c}
	inBytes, outBytes := k.Size, 0
	if k.Kind == Alltoall {
		inBytes, outBytes = c.Size()*k.Size, c.Size()*k.Size
	}
	outStart := ceilDiv(inBytes, minBlock) * minBlock
	if bytes := max(outStart+outBytes, minBlock); !k.Alloc {
		m.block = make([]byte, bytes)
	} else if m.block, err = engine.Alloc[byte](c, bytes); err != nil {
		return nil, err
	}
	m.in = m.block[:inBytes:inBytes]
	switch k.Kind {
	case Allreduce:
		m.terms, err = engine.View[uint32](m.in)
	case Alltoall:
		for rank := range c.Size() {
			m.out = append(m.out, m.block[outStart+rank*k.Size:][:k.Size])
			m.parts = append(m.parts, m.in[rank*k.Size:][:k.Size])
		}
	}
	return m, err
}

// round times single calls. As in OSU a barrier parts them, so that they cannot overlap.
func (m *member) round(ctx context.Context, iterations int) (time.Duration, error) {
	m.samples = slices.Grow(m.samples[:0], iterations)
	return slowest(ctx, m.comm, func() error {
		for range iterations {
			if m.rewrites() {
				m.rewrite()
			}
			if m.Kind != Barrier {
				if err := m.comm.Barrier(ctx); err != nil {
					return err
				}
			}
			start := now()
			err := m.call(ctx)
			m.samples = append(m.samples, micros(now()-start))
			if err == nil && m.Validate {
				// Checking must not take a CPU from a rank that is still timing.
				err = errors.Join(m.comm.Barrier(ctx), m.check())
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (m *member) call(ctx context.Context) error {
	switch m.Kind {
	case Allreduce:
		return engine.Allreduce(ctx, m.comm, m.terms, engine.Sum)
	case Bcast:
		return engine.Bcast(ctx, m.comm, 0, m.in)
	case Alltoall:
		return engine.AlltoallInto(ctx, m.comm, m.out, m.parts)
	}
	return m.comm.Barrier(ctx)
}

// verify makes an untimed call on new data.
func (m *member) verify(ctx context.Context) error {
	m.rewrite()
	if err := m.call(ctx); err != nil {
		return err
	}
	return m.check()
}

func (m *member) seed(from, to int) uint64 { return mix(m.serial, from, to) }

// term is what a rank adds at index i, if first is what it adds at 0.
func term(first uint64, i int) uint32 { return uint32(first + uint64(i)*wordStep) }

// rewrite writes new data to send, and makes every byte that should arrive wrong.
func (m *member) rewrite() {
	m.serial++
	switch rank := m.comm.Rank(); {
	case m.Kind == Allreduce:
		first := m.seed(rank, 0)
		for i := range m.terms {
			m.terms[i] = term(first, i)
		}
	case m.Kind == Bcast && rank == 0:
		fill(m.in, m.seed(0, 0), 0)
	case m.Kind == Bcast:
		fill(m.in, m.seed(0, 0), ^uint64(0))
	case m.Kind == Alltoall:
		for other, out := range m.out {
			fill(out, m.seed(rank, other), 0)
			fill(m.parts[other], m.seed(other, rank), ^uint64(0))
		}
	}
}

func (m *member) check() error {
	switch rank, ranks := m.comm.Rank(), m.comm.Size(); m.Kind {
	case Allreduce:
		var first uint64
		for other := range ranks {
			first += m.seed(other, 0)
		}
		for i, sum := range m.terms {
			if sum != term(first, ranks*i) {
				return fmt.Errorf("validation failed: sum %d of %d on rank %d is wrong", i, len(m.terms), rank)
			}
		}
	case Bcast:
		if at := firstWrongByte(m.in, m.seed(0, 0)); at >= 0 {
			return wrongByte(at, m.Size, 0, rank)
		}
	case Alltoall:
		for other := range ranks {
			if at := firstWrongByte(m.parts[other], m.seed(other, rank)); at >= 0 {
				return wrongByte(at, m.Size, other, rank)
			}
		}
	}
	return nil
}
