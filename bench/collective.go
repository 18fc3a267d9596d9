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

	Scan          Kind = "scan"           // as Allreduce, over the ranks up to each
	Exscan        Kind = "exscan"         // over those below each
	ReduceScatter Kind = "reduce-scatter" // as Allreduce, and each rank gets an equal part

	// These start the call, compute for Pattern.Sender.During, and wait.
	Iallreduce Kind = "iallreduce"
	Ibcast     Kind = "ibcast"
	Ibarrier   Kind = "ibarrier"
)

// TermBytes is the size of what Allreduce sums.
const TermBytes = 4

// Collective reports whether an iteration of this kind is one collective call.
func (k Kind) Collective() bool { return k.Sums() || k.broadcasts() || k == Alltoall || k.Empty() }

// Sums reports whether the kind is a reduction.
func (k Kind) Sums() bool {
	return k == Allreduce || k == Iallreduce || k == Scan || k == Exscan || k == ReduceScatter
}

// Empty reports whether the kind is a barrier, which has no data.
func (k Kind) Empty() bool { return k == Barrier || k == Ibarrier }

func (k Kind) broadcasts() bool { return k == Bcast || k == Ibcast }
func (k Kind) starts() bool     { return k == Iallreduce || k == Ibcast || k == Ibarrier }

// A Collective is the result of a collective benchmark for one size.
type Collective struct {
	Size int `json:"size"`
	// Time is over the iterations. A sample is the mean of the ranks' times in the call.
	Time Summary `json:"time"`
	// Min and Max are the mean times of the fastest rank and of the slowest.
	Min float64 `json:"min_us"`
	Max float64 `json:"max_us"`
	// Overlap is that of a collective that does not block.
	Overlap *CollectiveOverlap `json:"overlap,omitempty"`
}

// A CollectiveOverlap is the result when every rank computes between the start and the Wait.
type CollectiveOverlap struct {
	// Exposed is the time inside the two calls, and that taken from the computation.
	Exposed Summary `json:"exposed"`
	Percent float64 `json:"percent"` // of the median without computation that is not exposed
}

// Collectives measures a collective at each size.
func (j *Job) Collectives(ctx context.Context) (rows []Collective, err error) {
	err = j.eachSize(ctx, func(k Case) error {
		m, err := Measure(ctx, j.comm, k)
		if err != nil {
			return err
		}
		means, err := Gather(ctx, j.comm, m.OwnMean)
		if err != nil {
			return err
		}
		row := Collective{Size: k.Size, Time: Summarize(m.Samples), Min: slices.Min(means), Max: slices.Max(means)}
		if k.Kind.starts() {
			k.Pattern.Sender.During = time.Duration(3 * row.Time.Median * float64(time.Microsecond)) // as in Overlaps
			if m, err = Measure(ctx, j.comm, k); err != nil {
				return err
			}
			exposed := Summarize(m.Samples)
			row.Overlap = &CollectiveOverlap{exposed, max(0, 100*(1-exposed.Median/row.Time.Median))}
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// A member is one rank's side of a collective Case. Its timed calls allocate nothing.
type member struct {
	Case
	comm    *engine.Comm
	serial  uint64 // how often the buffers have been rewritten
	block   []byte
	in      []byte   // gets the result
	terms   []uint32 // in, for a reduction
	result  []uint32 // the part of terms that has this rank's sums
	counts  []int    // by rank, for a ReduceScatter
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
	switch {
	case k.Kind.Sums():
		m.terms, err = engine.View[uint32](m.in)
		m.result = m.terms
		for rank := range c.Size() {
			m.counts = append(m.counts, m.partStart(rank+1)-m.partStart(rank))
		}
	case k.Kind == Alltoall:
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
			if !m.Kind.Empty() {
				if err := m.comm.Barrier(ctx); err != nil {
					return err
				}
			}
			start := now()
			computed, err := m.call(ctx)
			m.samples = append(m.samples, micros(now()-start-computed))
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

// partStart is where a rank's part of a ReduceScatter begins.
func (m *member) partStart(rank int) int { return rank * len(m.terms) / m.comm.Size() }

// call makes the collective once, and returns for how long the rank computed meanwhile.
func (m *member) call(ctx context.Context) (computed time.Duration, err error) {
	switch m.Kind {
	case Allreduce:
		err = engine.Allreduce(ctx, m.comm, m.terms, engine.Sum)
	case Bcast:
		err = engine.Bcast(ctx, m.comm, 0, m.in)
	case Alltoall:
		err = engine.AlltoallInto(ctx, m.comm, m.out, m.parts)
	case Scan:
		err = engine.Scan(ctx, m.comm, m.terms, engine.Sum)
	case Exscan:
		err = engine.Exscan(ctx, m.comm, m.terms, engine.Sum)
	case ReduceScatter:
		m.result, err = engine.ReduceScatter(ctx, m.comm, m.terms, m.counts, engine.Sum)
	case Iallreduce:
		return m.finish(ctx, engine.Iallreduce(m.comm, m.terms, engine.Sum))
	case Ibcast:
		return m.finish(ctx, engine.Ibcast(m.comm, 0, m.in))
	case Ibarrier:
		return m.finish(ctx, m.comm.Ibarrier())
	default:
		err = m.comm.Barrier(ctx)
	}
	return 0, err
}

func (m *member) finish(ctx context.Context, r engine.Request) (computed time.Duration, err error) {
	if during := m.Pattern.Sender.During; during > 0 {
		start := now()
		stolen := compute(during)
		computed = now() - start - stolen
	}
	return computed, engine.WaitAll(ctx, r)
}

// verify makes an untimed call on new data.
func (m *member) verify(ctx context.Context) error {
	m.rewrite()
	if _, err := m.call(ctx); err != nil {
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
	case m.Kind.Sums():
		first := m.seed(rank, 0)
		for i := range m.terms {
			m.terms[i] = term(first, i)
		}
	case m.Kind.broadcasts() && rank == 0:
		fill(m.in, m.seed(0, 0), 0)
	case m.Kind.broadcasts():
		fill(m.in, m.seed(0, 0), ^uint64(0))
	case m.Kind == Alltoall:
		for other, out := range m.out {
			fill(out, m.seed(rank, other), 0)
			fill(m.parts[other], m.seed(other, rank), ^uint64(0))
		}
	}
}

func (m *member) check() error {
	switch rank, ranks := m.comm.Rank(), m.comm.Size(); {
	case m.Kind.Sums():
		return m.checkSums()
	case m.Kind.broadcasts():
		if at := firstWrongByte(m.in, m.seed(0, 0)); at >= 0 {
			return wrongByte(at, m.Size, 0, rank)
		}
	case m.Kind == Alltoall:
		for other := range ranks {
			if at := firstWrongByte(m.parts[other], m.seed(other, rank)); at >= 0 {
				return wrongByte(at, m.Size, other, rank)
			}
		}
	}
	return nil
}

func (m *member) checkSums() error {
	rank, summed, start, end := m.comm.Rank(), m.comm.Size(), 0, len(m.terms)
	switch m.Kind {
	case Scan:
		summed = rank + 1
	case Exscan:
		summed = rank
	case ReduceScatter:
		start, end = m.partStart(rank), m.partStart(rank+1)
	}
	if len(m.result) != end-start {
		return fmt.Errorf("validation failed: rank %d has %d sums, not %d", rank, len(m.result), end-start)
	}
	var first uint64
	for other := range summed {
		first += m.seed(other, 0)
	}
	for i, sum := range m.result {
		if sum != term(first, summed*(start+i)) {
			return fmt.Errorf("validation failed: sum %d of %d on rank %d is wrong", start+i, len(m.terms), rank)
		}
	}
	return nil
}
