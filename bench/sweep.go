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

// Sweep measures latency or bandwidth at each size.
func (j *Job) Sweep(ctx context.Context) (rows []Row, err error) {
	err = j.eachSize(ctx, func(k Case) error {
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
		rows = append(rows, row)
		return nil
	})
	return rows, err
}
