package launch

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/tryst/tryst/internal/settings"
)

// A share is the ranks of one host.
type share struct {
	Host         Host
	First, Ranks int
}

// place fills the hosts in order. With no ranks it fills every slot. If no host has
// a stated number of slots, any number of ranks is spread over them.
func place(hosts []Host, ranks int) ([]share, error) {
	slots := 0
	for _, h := range hosts {
		slots += h.Slots
	}
	switch {
	case slots == 0:
		return nil, errors.New("the hosts have no slots")
	case ranks == 0 && slots > settings.MaxSize:
		return nil, fmt.Errorf("the hosts have %d slots, and a job has %d ranks at most; give -n", slots, settings.MaxSize)
	case ranks == 0:
		ranks = slots
	case ranks > slots && slices.ContainsFunc(hosts, func(h Host) bool { return h.Counted }):
		return nil, fmt.Errorf("%d ranks do not fit in the hosts' %d slots; lower -n, or give hosts more, as in %s:%d", ranks, slots, hosts[0], hosts[0].Slots+ranks-slots)
	}
	var shares []share
	first, rounds, rest := 0, ranks/slots, ranks%slots
	for _, h := range hosts {
		extra := min(rest, h.Slots)
		if n := rounds*h.Slots + extra; n > 0 {
			shares = append(shares, share{h, first, n})
			first, rest = first+n, rest-extra
		}
	}
	return shares, nil
}

func countRanks(shares []share) (ranks int) {
	for _, s := range shares {
		ranks += s.Ranks
	}
	return ranks
}

// subtrees divides the hosts below a keeper. It starts the first host of each part,
// which starts the rest. Rank 0's host is a first.
func subtrees(shares []share, fanout int, top bool) (parts [][]share) {
	var far []share
	for _, s := range shares {
		// Any other host would take such a name for itself.
		if top && (isLoopback(s.Host.Name) || s.Host.isHere()) {
			parts = append(parts, []share{s})
		} else {
			far = append(far, s)
		}
	}
	for left := min(fanout, len(far)); left > 0; left-- {
		n := (len(far) + left - 1) / left
		parts, far = append(parts, far[:n]), far[n:]
	}
	return parts
}

func isLoopback(name string) bool {
	address, _ := netip.ParseAddr(name)
	return address.IsLoopback() || strings.EqualFold(name, "localhost")
}

// isHere reports whether h can do without ssh.
func (h Host) isHere() bool {
	own, _ := os.Hostname()
	return h.User == "" && h.Port == 0 && slices.Contains([]string{"localhost", "127.0.0.1", "::1", strings.ToLower(own)}, strings.ToLower(h.Name))
}

// processMapping is PMI's list of (first host, hosts, ranks on each).
func processMapping(shares []share) string {
	text := []byte("(vector")
	for first, next := 0, 0; first < len(shares); first = next {
		for next < len(shares) && shares[next].Ranks == shares[first].Ranks {
			next++
		}
		text = fmt.Appendf(text, ",(%d,%d,%d)", first, next-first, shares[first].Ranks)
	}
	return string(text) + ")"
}
