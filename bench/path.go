package bench

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Path is the engine's own account of how the timed messages travelled.
type Path struct {
	Protocols map[string]uint64 `json:"protocols"` // messages by protocol
	Moved     map[string]uint64 `json:"moved"`     // bytes by mover
}

// Protocol names the protocols, the most used first, with their shares if there are several.
func (p Path) Protocol() string { return Shares(p.Protocols) }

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

// Shares names the keys of counts, the largest first, with their shares if there are several. It
// leaves out names that round to no percent.
func Shares(counts map[string]uint64) string {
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
