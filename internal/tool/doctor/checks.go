package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tryst/tryst/internal/settings"
)

func (h *host) judge() []Check {
	checks := slices.Concat([]Check{h.checkDevices()}, h.checkPorts(),
		[]Check{h.checkMemlock(), h.checkCrossMemory(), h.checkInterfaces(), h.checkNUMA(), h.checkLauncher()})
	for _, transport := range h.settings.Transports {
		checks = append(checks, h.checkLoopback(transport))
	}
	return checks
}

// checkCrossMemory goes by what two ranks could do. Yama and seccomp only explain it.
func (h *host) checkCrossMemory() Check {
	c := Check{Name: "cross-memory"}
	l, tried := h.loopbacks["shm"]
	switch {
	case !tried || l.err != nil:
		return c.is(Skipped, "not tried, as shm is not in use", "")
	case l.all("cross-memory") && h.yama == "1":
		return c.is(OK, "ranks can read and write each other's memory; under Yama, only if one launcher on this host started both", "")
	case l.all("cross-memory"):
		return c.is(OK, "ranks can read and write each other's memory", "")
	}
	const effect = "; long messages outside Alloc memory are copied twice, and need both sides to be there"
	switch {
	case h.yama == "2":
		return c.is(Warning, "Yama's ptrace_scope is 2"+effect, "sysctl kernel.yama.ptrace_scope=1")
	case h.yama == "3":
		return c.is(Warning, "Yama's ptrace_scope is 3"+effect, "set kernel.yama.ptrace_scope=1 in /etc/sysctl.d, and reboot: 3 cannot be lowered")
	case h.seccomp:
		return c.is(Warning, "refused, probably by this process's seccomp filter"+effect,
			"allow process_vm_readv and process_vm_writev in the profile, as `docker run --cap-add SYS_PTRACE` does")
	}
	return c.is(Warning, "refused"+effect,
		"check that the kernel has CONFIG_CROSS_MEMORY_ATTACH, that no security module forbids ptrace, and that the program is not setuid or setcap")
}

func (h *host) checkInterfaces() Check {
	c := Check{Name: "interfaces", Items: h.addresses}
	switch {
	case !h.allows("tcp") && !h.allows("rdma"):
		return c.is(Skipped, settings.Transport+" allows nothing that reaches other hosts", "")
	case h.addressesErr != nil:
		return c.is(Failure, h.addressesErr.Error(), "correct or unset "+settings.Interfaces)
	case len(h.addresses) == 0:
		return c.is(Warning, "no address but loopback, so jobs cannot span hosts", "bring up an interface with an IP address; ranks meet over TCP even for RDMA")
	}
	return c.is(OK, "other hosts will try:", "")
}

// checkLauncher only warns, since a job may be started otherwise than this command was.
func (h *host) checkLauncher() Check {
	c := Check{Name: "launcher"}
	if a := h.allocation; len(a.Hosts) > 0 {
		c.Items = []string{fmt.Sprintf("tryst run would use %s's allocation (hosts: %d, slots: %d)", a.System, len(a.Hosts), a.Slots())}
	}
	switch {
	case h.joiningErr != nil:
		return c.is(Warning, "a program started as this command was could not join its job", h.joiningErr.Error())
	case h.allocationErr != nil:
		return c.is(Warning, h.joining+"\n"+h.allocationErr.Error(), "give tryst run its hosts with --hosts")
	}
	return c.is(OK, h.joining, "")
}

func (h *host) checkNUMA() Check {
	c := Check{Name: "numa"}
	if !strings.ContainsAny(h.nodes, ",-") {
		return c.is(OK, "one node", "")
	}
	usable, unplaced := 0, false
	for _, port := range h.ports {
		if port.Problem != nil {
			continue
		}
		if usable++; port.NUMANode < 0 {
			unplaced, c.Items = true, append(c.Items, fmt.Sprintf("%s is on no known node", port.Name))
		} else {
			c.Items = append(c.Items, fmt.Sprintf("%s is on node %d", port.Name, port.NUMANode))
		}
	}
	if unplaced && usable > 1 && len(h.settings.RDMA.Ports) == 0 {
		return c.is(Warning, "nodes "+h.nodes+", but ranks cannot tell which port is nearest",
			"have the firmware or hypervisor report each device's node, or give each rank its port in "+settings.RDMADevices)
	}
	return c.is(OK, "nodes "+h.nodes+"; a rank stays near its memory and port only if bound (tryst run --bind, srun --cpu-bind)", "")
}

func (h *host) checkLoopback(transport string) Check {
	c := Check{Name: "loopback", Subject: transport}
	l, tried := h.loopbacks[transport]
	switch {
	case !tried:
		return c.is(Skipped, "not usable here", "")
	case l.err != nil:
		return c.is(Failure, l.err.Error(), fmt.Sprintf("remove the cause, or leave %s out of %s", transport, settings.Transport))
	case l.Transport != transport:
		return c.is(Failure, fmt.Sprintf("the ranks connected by %q instead", l.Transport), "report this as a bug in tryst")
	}
	movers := func(moved map[string]uint64) string { return strings.Join(slices.Sorted(maps.Keys(moved)), " and ") }
	detail := fmt.Sprintf("two processes exchanged 8 B and %d KiB intact over %s; read by %s, written by %s",
		longMessage>>10, l.Device, movers(l.Read), movers(l.Written))
	if transport == "rdma" && !l.all("rdma") {
		return c.is(Warning, detail, "buffers could not be registered, so they were copied: raise the locked-memory limit")
	}
	return c.is(OK, detail, "")
}
