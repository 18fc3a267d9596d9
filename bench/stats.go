package bench

import "github.com/montanaflynn/stats"

// A Summary describes samples of a time, in microseconds.
type Summary struct {
	Samples int     `json:"samples"`
	Mean    float64 `json:"mean_us"`
	Median  float64 `json:"median_us"`
	P99     float64 `json:"p99_us"`
	// Spread is half the distance from the 10th to the 90th percentile, in percent of the median.
	Spread float64 `json:"spread_percent"`
}

// Summarize returns the zero Summary if there are no samples.
func Summarize(samples []float64) Summary {
	if len(samples) == 0 {
		return Summary{}
	}
	// These fail only on empty input.
	percentile := func(p float64) float64 {
		value, _ := stats.Percentile(samples, p)
		return value
	}
	s := Summary{Samples: len(samples), Median: percentile(50), P99: percentile(99)}
	s.Mean, _ = stats.Mean(samples)
	s.Spread = spreadOf(percentile(10), s.Median, percentile(90))
	return s
}

func spreadOf(p10, median, p90 float64) float64 {
	if median <= 0 {
		return 0
	}
	return 100 * (p90 - p10) / 2 / median
}

// sums adds two series of the same length.
func sums(a, b []float64) []float64 {
	total := make([]float64, len(a))
	for i := range total {
		total[i] = a[i] + b[i]
	}
	return total
}
