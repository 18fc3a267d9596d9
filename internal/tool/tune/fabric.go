package tune

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var bandwidthPattern = regexp.MustCompile(`^([0-9.]+) *([MGT])(B/s|b/s|bit/s|bps)$`)

// ParseFabric reads a latency and a bandwidth, such as 1.5us,12GB/s or 2us,100Gbit/s.
func ParseFabric(text string) (*Fabric, error) {
	first, second, ok := strings.Cut(text, ",")
	if !ok {
		return nil, fmt.Errorf("%q is not a latency and a bandwidth, such as 1.5us,12GB/s", text)
	}
	latency, err := time.ParseDuration(strings.ReplaceAll(first, " ", ""))
	if err != nil || latency < 0 || latency > time.Second {
		return nil, fmt.Errorf("the latency %q is not a time of up to 1s, such as 1.5us", first)
	}
	var rate float64
	if parts := bandwidthPattern.FindStringSubmatch(strings.TrimSpace(second)); parts != nil {
		rate, _ = strconv.ParseFloat(parts[1], 64) // a failure gives a rate that is out of range
		rate *= map[string]float64{"M": 1e-3, "G": 1, "T": 1e3}[parts[2]]
		if parts[3] != "B/s" {
			rate /= 8
		}
	}
	if rate < 1e-3 || rate > 1e6 {
		return nil, fmt.Errorf("the bandwidth %q is not one from 1MB/s to 1000TB/s, such as 12GB/s or 100Gbit/s", second)
	}
	return &Fabric{Latency: latency, Rate: rate}, nil
}

func (f *Fabric) String() string { return fmt.Sprintf("%v and %.4g GB/s", f.Latency, f.Rate) }
