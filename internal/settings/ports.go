package settings

import (
	"fmt"
	"math"
	"strings"
)

// A PortRange is the TCP ports from First to Last. The zero value has none.
type PortRange struct{ First, Last int }

// IsZero reports whether r is unset.
func (r PortRange) IsZero() bool { return r == PortRange{} }

// Contains reports whether a port, which is not 0, is in r.
func (r PortRange) Contains(port int) bool { return r.First <= port && port <= r.Last }

func (r PortRange) String() string { return fmt.Sprintf("%d-%d", r.First, r.Last) }

// parsePorts also takes a colon, as MPICH and iptables do.
func parsePorts(s *Settings, value string) error {
	from, to, isRange := strings.Cut(strings.ReplaceAll(value, ":", "-"), "-")
	if !isRange {
		to = from
	}
	first, firstErr := parseInt(strings.TrimSpace(from), 1, math.MaxUint16)
	last, lastErr := parseInt(strings.TrimSpace(to), first, math.MaxUint16)
	if firstErr != nil || lastErr != nil {
		return fmt.Errorf("%q is not a range of ports from 1 to 65535, such as 7000-7100", value)
	}
	s.Ports = PortRange{first, last}
	return nil
}
