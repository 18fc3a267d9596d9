package bench

import (
	"context"
	"errors"
	"time"

	"github.com/montanaflynn/stats"
)

const (
	// pairRingBytes is what a rank would hold for each peer if every pair had a ring in
	// each direction, with 16 slots of 4 KiB at the sender and as many at the receiver.
	pairRingBytes = 2 * 16 * 4 << 10
	// turnTime is how long a pair is timed before the other job's pair has its turn.
	turnTime = 20 * time.Millisecond
)

// A Scale describes a rank of a job of one size, after an all-to-all.
type Scale struct {
	Ranks int `json:"ranks"`
	Hosts int `json:"hosts"`
	// Peers, by transport, and the engine's Counters are means over the ranks.
	Peers    map[string]float64 `json:"peers"`
	Counters map[string]float64 `json:"counters"`

	Mapped     Bytes `json:"mapped"`      // for channels, by the engine's count
	Peak       Bytes `json:"peak"`        // likewise, during the all-to-all
	Kernel     Bytes `json:"kernel"`      // allocated or pinned for them, by the kernel's
	Heap       Bytes `json:"heap"`        // all that the engine holds on Go's heap
	PageTables Bytes `json:"page_tables"` // of the whole process
	// PerPeer is the growth of Mapped and Heap since the job before, per added peer.
	PerPeer float64 `json:"bytes_per_added_peer"`
	// PairRings is calculated, not measured: see pairRingBytes.
	PairRings float64 `json:"pair_rings_bytes"`

	// Latency and LatencyOfTwo are over the medians of turns, which this job's pair
	// and a job of two took in alternation. Ratio is the median of the turns' ratios.
	Latency      Summary `json:"latency,omitzero"`
	LatencyOfTwo Summary `json:"latency_of_two,omitzero"`
	Ratio        float64 `json:"latency_ratio,omitzero"`
}

// Bytes summarises an amount of memory over the ranks of a job.
type Bytes struct {
	Mean float64 `json:"mean_bytes"`
	Max  float64 `json:"max_bytes"`
}

// Scales measures jobs of growing size.
func (j *Job) Scales(ctx context.Context) (scales []Scale, err error) {
	places, err := GatherPlaces(ctx, j.comm)
	if err != nil {
		return nil, err
	}
	oneHost := len(FirstOnEach(places)) == 1
	var sizes []int
	for size := 2; size < j.comm.Size(); size *= 2 {
		sizes = append(sizes, size)
	}
	sizes = append(sizes, j.comm.Size())

	j.progress(0, len(sizes))
	for i, size := range sizes {
		s, err := j.measureScale(ctx, size, oneHost)
		if err != nil {
			return nil, err
		}
		var used []Place
		for _, member := range spread(size, len(places)) {
			used = append(used, places[member])
		}
		s.Hosts = len(FirstOnEach(used))
		if i > 0 {
			last := scales[i-1]
			s.PerPeer = (s.Mapped.Mean + s.Heap.Mean - last.Mapped.Mean - last.Heap.Mean) / float64(size-sizes[i-1])
		}
		scales = append(scales, s)
		j.progress(i+1, len(sizes))
	}
	return scales, nil
}

// measureScale runs a job of a size, and a new job of two beside it. The result is
// complete on rank 0 alone.
func (j *Job) measureScale(ctx context.Context, size int, oneHost bool) (s Scale, err error) {
	many, footprints, err := j.startMeasured(ctx, size, oneHost)
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, many.stop()) }()
	if s = summarizeFootprints(footprints); j.options.Time == 0 {
		return s, nil
	}

	two, _, err := j.startMeasured(ctx, 2, oneHost)
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, two.stop()) }()
	if two != nil {
		if err := s.compareLatency(j.options, many, two); err != nil {
			return s, err
		}
	}
	return s, j.comm.Barrier(ctx) // in which the other ranks sleep, as their children do
}

// startMeasured returns once a new job has had its all-to-all, with its ranks' footprints.
func (j *Job) startMeasured(ctx context.Context, size int, oneHost bool) (*child, []footprint, error) {
	c, err := j.startChildren(ctx, size, oneHost)
	if err != nil {
		return nil, nil, err
	}
	var own footprint
	var all, footprints []footprint
	if c != nil {
		own, err = hear[footprint](c)
	}
	if err == nil {
		all, err = Collect(ctx, j.comm, own)
	}
	if err == nil {
		err = j.comm.Barrier(ctx)
	}
	if err != nil {
		return nil, nil, errors.Join(err, c.stop())
	}
	if all != nil {
		for _, member := range spread(size, len(all)) {
			footprints = append(footprints, all[member])
		}
	}
	return c, footprints, nil
}

func summarizeFootprints(footprints []footprint) Scale {
	ranks := float64(len(footprints))
	means := func(of func(footprint) map[string]uint64) map[string]float64 {
		mean := map[string]float64{}
		for _, f := range footprints {
			for name, n := range of(f) {
				mean[name] += float64(n)
			}
		}
		for name := range mean {
			mean[name] /= ranks
		}
		return mean
	}
	s := Scale{
		Ranks: len(footprints), PairRings: (ranks - 1) * pairRingBytes,
		Peers:    means(func(f footprint) map[string]uint64 { return f.Peers }),
		Counters: means(func(f footprint) map[string]uint64 { return f.Counters }),
	}
	add := func(b *Bytes, bytes float64) { b.Mean, b.Max = b.Mean+bytes/ranks, max(b.Max, bytes) }
	for _, f := range footprints {
		add(&s.Mapped, f.Mapped)
		add(&s.Peak, f.Peak)
		add(&s.Kernel, f.Kernel)
		add(&s.Heap, f.Heap)
		add(&s.PageTables, f.PageTables)
	}
	return s
}

// compareLatency has the pairs of two jobs take turns, on the same CPUs, so that they
// meet the same changes in the machine's speed.
func (s *Scale) compareLatency(o Options, many, two *child) (err error) {
	k := Case{Kind: PingPong, Size: o.Sizes.Min, Method: Method{Iterations: Automatic, Warmup: Automatic, Time: min(o.Time, turnTime)}}
	children := [2]*child{many, two}
	var medians [2][]float64
	var ratios []float64
	for turn := range int(o.Time / k.Time) {
		for i := range children {
			next := (i + turn) % len(children)
			median, err := ask[float64](children[next], k)
			if err != nil {
				return err
			}
			medians[next] = append(medians[next], median)
		}
		ratios = append(ratios, medians[0][turn]/medians[1][turn])
	}
	s.Latency, s.LatencyOfTwo = Summarize(medians[0]), Summarize(medians[1])
	s.Ratio, err = stats.Median(ratios)
	return err
}
