package bench

import (
	"context"
	"time"
)

// An Overlap says how much of a transfer of one size each side can hide.
type Overlap struct {
	Size int `json:"size"`
	// Transfer is the slower side's time when both block at the same moment.
	Transfer Summary `json:"transfer"`
	Send     Hiding  `json:"send"`
	Recv     Hiding  `json:"recv"`
}

// Hiding is the result for a side that computes while the other blocks.
type Hiding struct {
	// Exposed is its time inside calls, and that taken from its computation.
	Exposed Summary `json:"exposed"`
	Percent float64 `json:"percent"` // of the transfer's median that is not exposed
	Path
}

// Overlaps measures at each size how much of a transfer hides behind computation.
func (j *Job) Overlaps(ctx context.Context) (rows []Overlap, err error) {
	err = j.eachSize(ctx, func(k Case) error {
		both, err := j.measure(ctx, k)
		if err != nil {
			return err
		}
		slower := make([]float64, len(both[0].Samples))
		for i := range slower {
			slower[i] = max(both[0].Samples[i], both[1].Samples[i])
		}
		row := Overlap{Size: k.Size, Transfer: Summarize(slower)}

		// One side alone may need twice as long as two that share the copying.
		busy := Side{During: time.Duration(3 * row.Transfer.Median * float64(time.Microsecond))}
		for rank, hiding := range []*Hiding{&row.Send, &row.Recv} {
			k.Pattern = []Pattern{{Sender: busy}, {Receiver: busy}}[rank]
			if both, err = j.measure(ctx, k); err != nil {
				return err
			}
			hiding.Exposed = Summarize(sums(both[rank].Samples, both[rank].Stolen))
			hiding.Percent = max(0, 100*(1-hiding.Exposed.Median/row.Transfer.Median))
			hiding.Path = both[0].Path.plus(both[1].Path)
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}
