package mesh

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/tryst/tryst/internal/settings"
)

// Addresses returns those at which other hosts would try this one, given Config.Interfaces.
func Addresses(wanted []string) ([]netip.Addr, error) {
	addresses, err := hostAddresses()
	if err != nil {
		return nil, err
	}
	hosts, err := publishable(addresses, wanted)
	if len(hosts) == 0 {
		hosts, _ = linkLocal(addresses, wanted)
	}
	return hosts, err
}

// An address is one of this host's. The host's name plays no part, as it often resolves to loopback.
type address struct {
	ip   netip.Addr
	link string // the interface's name
	up   bool
}

func hostAddresses() ([]address, error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("listing this host's interfaces: %w", err)
	}
	var addresses []address
	for _, link := range links {
		prefixes, err := link.Addrs()
		if err != nil {
			return nil, fmt.Errorf("listing the addresses of %s: %w", link.Name, err)
		}
		for _, text := range prefixes {
			if prefix, err := netip.ParsePrefix(text.String()); err == nil {
				addresses = append(addresses, address{prefix.Addr(), link.Name, link.Flags&net.FlagUp != 0})
			}
		}
	}
	return addresses, nil
}

// matches reports whether a is on an interface, or in a network, that is wanted.
func (a address) matches(wanted string) bool {
	if network, err := netip.ParsePrefix(wanted); err == nil {
		return network.Contains(a.ip)
	}
	return a.link == wanted
}

// publishable returns the routed addresses at which other hosts are to try this one. If
// wanted is not empty, they match one of its entries.
func publishable(addresses []address, wanted []string) (hosts []netip.Addr, err error) {
	var usable []string
	matched := len(wanted) == 0
	for _, a := range addresses {
		if !a.up {
			continue
		}
		usable = append(usable, a.link+" "+a.ip.String())
		if len(wanted) == 0 || slices.ContainsFunc(wanted, a.matches) {
			if matched = true; !a.ip.IsLoopback() && !a.needsZone() && len(hosts) < maxHosts {
				hosts = append(hosts, a.ip)
			}
		}
	}
	if !matched {
		return nil, fmt.Errorf("%s: no interface that is up matches %q; name one of this host's, or its network: %s",
			settings.Interfaces, strings.Join(wanted, ","), strings.Join(usable[:min(len(usable), maxHosts)], ", "))
	}
	return hosts, nil
}

// needsZone reports whether a can be dialled only with the dialler's name for the link.
func (a address) needsZone() bool { return a.ip.Is6() && a.ip.IsLinkLocalUnicast() }

// linkLocal returns the first few wanted addresses that need a zone, and their interfaces.
func linkLocal(addresses []address, wanted []string) (hosts []netip.Addr, zones []string) {
	for _, a := range addresses {
		if a.up && a.needsZone() && len(hosts) < maxLinkLocal && (len(wanted) == 0 || slices.ContainsFunc(wanted, a.matches)) {
			hosts, zones = append(hosts, a.ip), append(zones, a.link)
		}
	}
	return hosts, slices.Compact(zones)
}

// networkStack names this kernel's boot and this network namespace, or is empty. Ranks
// whose names differ share no loopback. Equal names prove nothing, as machines can be cloned.
func networkStack() string {
	bootID, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/self/ns/net")
	if bootErr != nil || namespaceErr != nil {
		return ""
	}
	return fmt.Sprintf("%.6x", sha256.Sum256(append(bootID, namespace...)))
}
