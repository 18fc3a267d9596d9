package bench

import "context"

// A Row is the result of a latency or bandwidth benchmark for one size.
type Row struct {
	Size  int `json:"size"`
	Batch int `json:"batch"` // iterations per sample
	// Time is per message, over the batches of all leading ranks and goroutines.
	Time Summary `json:"time"`
	// Rate and Bandwidth are totals over all pairs and goroutines.
	Rate      float64 `json:"messages_per_s"`
	Bandwidth float64 `json:"mb_per_s"`
	Path
}

func sweep(ctx context.Context, j *job) error {
	return j.eachSize(ctx, func(k Case) error {
		all, err := j.measure(ctx, k)
		if err != nil {
			return err
		}
		row := Row{Size: k.Size, Batch: k.Batch()}
		pairs := len(all) / 2
		var samples []float64
		for rank, m := range all {
			row.Path = row.plus(m.Path)
			if rank < pairs {
				samples = append(samples, m.Samples...)
			}
		}
		row.Time = Summarize(samples)
		row.Rate = float64(pairs) * 1e6 / row.Time.Mean
		if k.Goroutines > 0 {
			// Goroutines may run one after another, which their own clocks do not show.
			row.Rate = all[0].Rate
		}
		row.Bandwidth = row.Rate * float64(k.Size) / 1e6
		j.report.Rows = append(j.report.Rows, row)
		return nil
	})
}

// eachSize calls measure for each size, in doubling steps.
func (j *job) eachSize(ctx context.Context, measure func(Case) error) error {
	sizes := j.options.Sizes.list(2)
	j.progress(0, len(sizes))
	if j.options.Warmup == Automatic {
		// The first size would meet a cold process, and so differ from itself in a longer sweep.
		first := j.caseOf(sizes[0])
		first.Iterations = Automatic
		if _, err := Measure(ctx, j.comm, first); err != nil {
			return err
		}
	}
	for i, size := range sizes {
		if err := measure(j.caseOf(size)); err != nil {
			return err
		}
		j.progress(i+1, len(sizes))
	}
	return nil
}

// measure returns every rank's measurement of k.
func (j *job) measure(ctx context.Context, k Case) ([]Measurement, error) {
	m, err := Measure(ctx, j.comm, k)
	if err != nil {
		return nil, err
	}
	return gather(ctx, j.comm, m)
}
