package replay

import (
	"fmt"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/selector"
)

// A Fabric is a network whose devices move the bytes.
type Fabric struct {
	Latency time.Duration
	Rate    float64 // It is in bytes per nanosecond.
}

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

// onFabric returns the job with f in place of every link. A short message leaves when it is sent, and a long one
// once both sides have started. A collective takes a latency for each level of a tree over all ranks.
func (c changer) onFabric(f *Fabric) steps {
	s := c.model.clone()
	for i, call := range c.calls {
		if call.site == noSite {
			continue
		}
		s[i].cost, s[i].needs = fixedCost(callCost), nil
		for _, n := range c.model[i].needs {
			if c.calls[n.moment.step()].site == noSite { // It is a gate.
				n.delay = f.Latency * time.Duration(bits.Len(uint(len(c.ranks)-1)))
				s[i].needs = append(s[i].needs, n)
			}
		}
	}
	for _, o := range c.operations {
		moving, needs := time.Duration(float64(o.Size)/f.Rate), &s[o.wait].needs
		switch {
		case o.Kind == trace.Joins:
			s[o.wait].cost = fixedCost(callCost + moving/2) // The size counts both directions, which move at once.
		case o.other == nil, o.Size <= selector.SmallLimit && c.buffered(o):
		case o.Size <= selector.SmallLimit:
			*needs = append(*needs, need{entering(o.other.post), f.Latency + moving})
		case c.buffered(o):
			*needs = append(*needs, need{entering(o.post), moving})
		default:
			*needs = append(*needs, need{entering(o.post), 2*f.Latency + moving}, need{entering(o.other.post), 2*f.Latency + moving})
		}
	}
	return s
}
