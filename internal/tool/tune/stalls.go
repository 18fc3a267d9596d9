package tune

import (
	"time"

	"github.com/tryst/tryst/internal/tool/tune/files"
)

// stalls tells for how long a rank waited for a CPU. The zero value says never.
type stalls struct {
	start, interval time.Duration   // on the job's clock
	sums            []time.Duration // before each interval, and after the last
}

func newStalls(k *files.Kernel, offset time.Duration) stalls {
	s := stalls{start: k.Start + offset, interval: k.Interval, sums: []time.Duration{0}}
	for i, stall := range k.Stalls {
		s.sums = append(s.sums, s.sums[i]+min(stall, k.Interval))
	}
	return s
}

// between takes the stalls of an interval to be spread evenly over it.
func (s stalls) between(from, to time.Duration) time.Duration {
	return max(s.before(to)-s.before(from), 0)
}

func (s stalls) before(t time.Duration) time.Duration {
	if t -= s.start; t <= 0 || s.interval <= 0 {
		return 0
	}
	i, last := int(t/s.interval), len(s.sums)-1
	if i >= last {
		return s.sums[last]
	}
	return s.sums[i] + times(s.sums[i+1]-s.sums[i], float64(t%s.interval)/float64(s.interval))
}
