package doctor

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/startup/mesh"
	"github.com/tryst/tryst/internal/tool/launch"
	"github.com/tryst/tryst/rdma"
)

// A host is the facts that the checks judge.
type host struct {
	settings settings.Settings

	ports    []rdma.PortReport
	portsErr error

	memlock       uint64
	memlockExempt bool

	yama    string // ptrace_scope, or "" without Yama
	seccomp bool

	addresses    []string // that other hosts would try, each with its interface
	addressesErr error

	nodes string // those of NUMA, as a list such as "0-3"; "" without NUMA

	joining       string // how a rank would join its job
	joiningErr    error
	allocation    launch.Allocation
	allocationErr error

	loopbacks map[string]loopback // by transport, for those tried
}

func survey(s settings.Settings) *host {
	h := &host{
		settings: s, loopbacks: map[string]loopback{},
		yama: readFile("/proc/sys/kernel/yama/ptrace_scope"), nodes: readFile("/sys/devices/system/node/online"),
	}
	h.ports, h.portsErr = rdma.Survey(rdma.Config{Ports: s.RDMA.Ports, GID: s.RDMA.GID, PartitionKey: s.RDMA.PartitionKey})
	h.addresses, h.addressesErr = describeAddresses(s.Interfaces)
	h.joining, h.joiningErr = boot.Describe(s)
	if !boot.Launched(os.Environ()) { // A launcher's task has only its own host.
		h.allocation, h.allocationErr = launch.FindAllocation(os.Getenv)
	}

	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // fails only for a bad argument
	h.memlock = limit.Cur

	status := readFile("/proc/self/status")
	h.seccomp = field(status, "Seccomp") == strconv.Itoa(unix.SECCOMP_MODE_FILTER)
	capabilities, _ := strconv.ParseUint(field(status, "CapEff"), 16, 64)
	// The capability counts only outside user namespaces, where all IDs map to themselves.
	outside := slices.Equal(strings.Fields(readFile("/proc/self/uid_map")), []string{"0", "0", "4294967295"})
	h.memlockExempt = outside && capabilities&(1<<unix.CAP_IPC_LOCK) != 0
	return h
}

func describeAddresses(wanted []string) (lines []string, err error) {
	published, err := mesh.Addresses(wanted)
	if err != nil {
		return nil, err
	}
	links, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		addresses, err := link.Addrs()
		if err != nil {
			return nil, err
		}
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && slices.Contains(published, prefix.Addr()) {
				lines = append(lines, fmt.Sprintf("%s: %s, MTU %d", link.Name, prefix, link.MTU))
			}
		}
	}
	return lines, nil
}

// readFile returns "" for what this kernel does not have.
func readFile(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

func field(status, name string) string {
	_, rest, _ := strings.Cut(status, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

func (h *host) allows(transport string) bool {
	return slices.Contains(h.settings.Transports, transport)
}
