package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/rdma"
)

// withoutRDMA is the verdict on whatever keeps jobs from using RDMA. The settings
// demand it if they name a device, or leave other hosts no other way.
func (h *host) withoutRDMA() Verdict {
	switch {
	case !h.allows("rdma"):
		return Skipped
	case !h.allows("tcp") || len(h.settings.RDMA.Ports) > 0:
		return Failure
	case errors.Is(h.portsErr, rdma.ErrNoDevice):
		return Skipped
	}
	return Warning
}

func (h *host) chosenPorts() (names []string) {
	for _, port := range h.ports {
		if port.Chosen {
			names = append(names, port.Name.String())
		}
	}
	return names
}

// lockedMemory gives what a rank needs on its ports, and what it can use.
func (h *host) lockedMemory() (need, ample uint64) {
	need, ample = rdma.LockedMemory()
	ports := uint64(max(len(h.chosenPorts()), 1))
	return need, ports * ample
}

func (h *host) rdmaUsable() bool {
	need, _ := h.lockedMemory()
	return len(h.chosenPorts()) > 0 && (h.memlockExempt || h.memlock >= need)
}

func (h *host) checkDevices() Check {
	c, chosen, wanted := Check{Name: "devices"}, h.chosenPorts(), h.settings.RDMA.Ports
	switch {
	case !h.allows("rdma"):
		return c.is(Skipped, settings.Transport+" leaves rdma out", "")
	case errors.Is(h.portsErr, rdma.ErrNoDevice) && h.withoutRDMA() == Skipped:
		return c.is(Skipped, "no RDMA device, so jobs reach other hosts by tcp", "")
	case errors.Is(h.portsErr, rdma.ErrNoDevice):
		return c.is(Failure, "no RDMA device, though the settings ask for one",
			fmt.Sprintf("load the adapter's driver; or allow tcp in %s, and unset %s", settings.Transport, settings.RDMADevices))
	case h.portsErr != nil:
		return c.is(h.withoutRDMA(), h.portsErr.Error(), "correct or unset "+settings.RDMADevices)
	case len(chosen) < len(wanted):
		return c.is(Failure, fmt.Sprintf("%s names %v, of which %d can be used", settings.RDMADevices, wanted, len(chosen)),
			"name usable ports from those below, or unset it")
	case len(chosen) == 0:
		return c.is(h.withoutRDMA(), "no RDMA port can be used", "see each port's remedy")
	}
	return c.is(OK, "a rank here would use "+strings.Join(chosen, " and "), "")
}

func (h *host) checkPorts() (checks []Check) {
	if !h.allows("rdma") {
		return nil
	}
	for _, port := range h.ports {
		c := Check{Name: "port", Subject: port.Name.String()}
		detail := fmt.Sprintf("%s, %s, %g Gb/s", port.State, port.LinkLayer, port.Gigabits)
		switch {
		case port.Problem != nil && len(h.chosenPorts()) > 0: // an adapter's second port is often left unplugged
			checks = append(checks, c.is(Skipped, detail+"; not usable, and not needed", port.Problem.Error()))
		case port.Problem != nil:
			checks = append(checks, c.is(h.withoutRDMA(), detail+"; not usable", port.Problem.Error()))
		case port.LinkLayer == "InfiniBand":
			checks = append(checks, c.is(OK, fmt.Sprintf("%s, MTU %d, LID %d, partition %#04x", detail, port.MTU, port.LID, port.PartitionKey), ""))
		default:
			checks = append(checks, c.is(OK, fmt.Sprintf("%s, MTU %d", detail, port.MTU), ""))
		}
		if len(port.GIDs) > 0 {
			checks = append(checks, checkGIDs(port))
		}
	}
	return checks
}

func checkGIDs(port rdma.PortReport) Check {
	c := Check{Name: "gids", Subject: port.Name.String()}
	for _, gid := range port.GIDs {
		c.Items = append(c.Items, fmt.Sprintf("%d: %s (%s)", gid.Index, gid.Address, gid.Kind))
	}
	i := slices.IndexFunc(port.GIDs, func(gid rdma.GIDReport) bool { return gid.Chosen })
	if i < 0 || port.Problem != nil {
		return c.is(Skipped, "none is used, of:", "")
	}
	gid := port.GIDs[i]
	routed := strings.HasPrefix(gid.Kind, "RoCE v2") && !gid.Address.IsLinkLocalUnicast()
	if port.Chosen && port.LinkLayer != "InfiniBand" && !routed {
		return c.is(Warning, fmt.Sprintf("index %d is used, which no router passes on, of:", gid.Index),
			"give the port's network interface a routable IP address, and unset "+settings.RDMAGID)
	}
	return c.is(OK, fmt.Sprintf("index %d is used, of:", gid.Index), "")
}

func (h *host) checkMemlock() Check {
	const remedy = "`ulimit -l unlimited`; memlock in /etc/security/limits.conf; LimitMEMLOCK=infinity for slurmd; or `docker run --ulimit memlock=-1`"
	c, limit := Check{Name: "memlock"}, fmt.Sprintf("%d KiB", h.memlock>>10)
	if h.memlock == unix.RLIM_INFINITY {
		limit = "unlimited"
	}
	switch need, ample := h.lockedMemory(); {
	case !h.allows("rdma") || len(h.ports) == 0:
		return c.is(Skipped, limit+"; only RDMA locks memory", "")
	case h.memlock >= ample:
		return c.is(OK, limit, "")
	case h.memlockExempt:
		return c.is(OK, limit+", which CAP_IPC_LOCK lifts; check again as the user who runs jobs", "")
	case h.memlock < need:
		return c.is(h.withoutRDMA(), fmt.Sprintf("%s, and RDMA needs %d KiB a rank", limit, need>>10), remedy)
	default:
		return c.is(Warning, fmt.Sprintf("%s; under %d KiB, long messages may be registered again each time, or copied", limit, ample>>10), remedy)
	}
}
