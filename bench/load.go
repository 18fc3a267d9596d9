package bench

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
)

// A Load is the result, for one size, of many flows that share the network. A flow is a sender of an
// incast, or a pair of a bisection with both its directions. Bandwidths are in MB/s.
type Load struct {
	Size int `json:"size"`
	// Time is per message of all flows together, by the wall clock. A sample is a pairing; an incast has one.
	Time      Summary `json:"time"`
	Bandwidth float64 `json:"mb_per_s"` // the mean of the samples' totals
	Worst     float64 `json:"worst_mb_per_s"`
	Best      float64 `json:"best_mb_per_s"`
	Slowest   Flow    `json:"slowest_flow"`
	Fastest   Flow    `json:"fastest_flow"`
	// Transports counts the flows by their transport.
	Transports map[string]uint64 `json:"transports"`
}

// A Flow is traffic between two ranks.
type Flow struct {
	From      int     `json:"from"`
	To        int     `json:"to"`
	Transport string  `json:"transport"`
	Bandwidth float64 `json:"mb_per_s"`
}

// Incast has all other ranks stream to rank 0.
func (j *Job) Incast(ctx context.Context) (loads []Load, err error) {
	err = j.eachSize(ctx, func(k Case) error {
		m, err := Measure(ctx, j.comm, k)
		if err != nil {
			return err
		}
		var own []Flow
		if rank := j.comm.Rank(); rank > 0 {
			own = []Flow{{rank, 0, j.comm.Transport(0), float64(k.Size) / Summarize(m.Samples).Mean}}
		}
		flows, err := Collect(ctx, j.comm, own)
		if flows != nil {
			loads = append(loads, newLoad(k.Size, []float64{m.Rate}, slices.Concat(flows...)))
		}
		return err
	})
	return loads, err
}

// Bisection has random pairs of ranks stream in both directions, all at once.
func (j *Job) Bisection(ctx context.Context) (loads []Load, err error) {
	sizes, pairings := j.options.Sizes.List(2), j.options.Pairings
	j.progress(0, len(sizes)*pairings)
	for i, size := range sizes {
		var rates []float64
		var flows []Flow
		for n := range pairings {
			order := pairing(j.comm.Size(), j.options.Seed, n)
			own, err := j.measurePairing(ctx, j.caseOf(size), order)
			if err != nil {
				return nil, err
			}
			all, err := Collect(ctx, j.comm, own)
			if err != nil {
				return nil, err
			}
			if all != nil {
				rates = append(rates, all[order[0]].Rate)
				for _, leader := range order[:len(order)/2] {
					flows = append(flows, all[leader].Flow)
				}
			}
			j.progress(i*pairings+n+1, len(sizes)*pairings)
		}
		if flows != nil {
			loads = append(loads, newLoad(size, rates, flows))
		}
	}
	return loads, nil
}

// pairing returns the ranks of the nth pairing, of which the first half is paired with the second.
// Of an odd number, one is left out. Every rank computes the same.
func pairing(ranks int, seed uint64, n int) []int {
	return rand.New(rand.NewPCG(seed, uint64(n))).Perm(ranks)[:ranks-ranks%2]
}

// A pairResult is a rank's flow in a pairing, and the messages per second of all flows.
type pairResult struct {
	Flow Flow
	Rate float64
}

func (j *Job) measurePairing(ctx context.Context, k Case, order []int) (result pairResult, err error) {
	seat := slices.Index(order, j.comm.Rank())
	c, err := j.comm.Split(ctx, min(seat, 0), seat)
	if c == nil {
		return result, err
	}
	defer func() { err = errors.Join(err, c.Close(ctx)) }()
	m, err := Measure(ctx, c, k)
	if err != nil {
		return result, err
	}
	flow := Flow{order[seat], order[Partner(c)], c.Transport(Partner(c)), float64(k.Size) / Summarize(m.Samples).Mean}
	return pairResult{flow, m.Rate * float64(c.Size()/2)}, nil
}

// newLoad takes the messages per second of each sample.
func newLoad(size int, rates []float64, flows []Flow) Load {
	megabytes, byBandwidth := float64(size)/1e6, func(a, b Flow) int { return cmp.Compare(a.Bandwidth, b.Bandwidth) }
	load := Load{
		Size: size, Worst: slices.Min(rates) * megabytes, Best: slices.Max(rates) * megabytes,
		Slowest: slices.MinFunc(flows, byBandwidth), Fastest: slices.MaxFunc(flows, byBandwidth), Transports: map[string]uint64{},
	}
	var times []float64
	for _, rate := range rates {
		times = append(times, 1e6/rate)
		load.Bandwidth += rate * megabytes / float64(len(rates))
	}
	load.Time = Summarize(times)
	for _, flow := range flows {
		load.Transports[flow.Transport]++
	}
	return load
}
