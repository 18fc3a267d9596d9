package bench

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
)

// A Path is the engine's own account of how the timed messages travelled.
type Path struct {
	Protocols map[string]uint64 `json:"protocols"` // messages by protocol
	Moved     map[string]uint64 `json:"moved"`     // bytes by mover
}

// Protocol names the protocols, the most used first, with their shares if there are several.
func (p Path) Protocol() string { return shares(p.Protocols) }

func (p Path) plus(q Path) Path {
	add := func(a, b map[string]uint64) map[string]uint64 {
		total := map[string]uint64{}
		maps.Copy(total, a)
		for name, n := range b {
			total[name] += n
		}
		return total
	}
	return Path{add(p.Protocols, q.Protocols), add(p.Moved, q.Moved)}
}

func (p Path) since(earlier Path) Path {
	growth := func(now, then map[string]uint64) map[string]uint64 {
		grown := map[string]uint64{}
		for name, n := range now {
			if n != then[name] {
				grown[name] = n - then[name]
			}
		}
		return grown
	}
	return Path{growth(p.Protocols, earlier.Protocols), growth(p.Moved, earlier.Moved)}
}

func sum(counts map[string]uint64) (total uint64) {
	for _, n := range counts {
		total += n
	}
	return total
}

// shares leaves out names that round to no percent.
func shares(counts map[string]uint64) string {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	var parts []string
	for _, name := range names {
		if percent := 100 * float64(counts[name]) / float64(sum(counts)); percent > 0.5 {
			parts = append(parts, fmt.Sprintf("%s:%.0f%%", name, percent))
		}
	}
	switch len(parts) {
	case 0:
		return "-"
	case 1:
		return names[0]
	}
	return strings.Join(parts, ",")
}

// A Rank says where one rank ran, and how it reached its partner.
type Rank struct {
	Host       string `json:"host"`
	CPUs       string `json:"cpus"` // those that it may run on
	GOMAXPROCS int    `json:"gomaxprocs"`
	Partner    int    `json:"partner"`
	Transport  string `json:"transport"`
	Device     string `json:"device"`
}

func describeRanks(ctx context.Context, c *engine.Comm) ([]Rank, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	cpus, err := CPUs(0)
	if err != nil {
		return nil, err
	}
	transport := c.Transport(partner(c))
	return collect(ctx, c, Rank{host, FormatCPUs(cpus), runtime.GOMAXPROCS(0), partner(c), transport, c.Stats().Devices[transport]})
}

// CPUs lists those that a process may run on; pid 0 is the caller.
func CPUs(pid int) ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(pid, &set); err != nil {
		return nil, fmt.Errorf("reading the CPU affinity: %w", err)
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// FormatCPUs writes a sorted list as the kernel does: "0-3,8".
func FormatCPUs(cpus []int) string {
	var ranges []string
	for len(cpus) > 0 {
		n := 1
		for n < len(cpus) && cpus[n] == cpus[0]+n {
			n++
		}
		text := strconv.Itoa(cpus[0])
		if n > 1 {
			text += "-" + strconv.Itoa(cpus[n-1])
		}
		ranges, cpus = append(ranges, text), cpus[n:]
	}
	return strings.Join(ranges, ",")
}
