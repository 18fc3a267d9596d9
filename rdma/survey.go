package rdma

import (
	"net/netip"

	"github.com/tryst/tryst/cgo"
)

// A PortReport describes a port to an administrator.
type PortReport struct {
	Name      PortName
	State     string // as the kernel has it: "ACTIVE", "DOWN", "INIT", …
	LinkLayer string // "InfiniBand" or "Ethernet"
	Gigabits  float64
	NUMANode  int // -1 if unknown

	// These are known as far as the device could be opened.
	MTU, LID     int
	GIDs         []GIDReport
	PartitionKey int

	// Problem says why the port cannot be used, and the remedy. It is nil if it can.
	Problem error
	// Chosen says that Open would take the port, if the locked-memory limit allows.
	Chosen bool
}

// A GIDReport describes an entry of a port's address table.
type GIDReport struct {
	Index   int
	Address netip.Addr
	Kind    string // "InfiniBand", "RoCE v1", "RoCE v2 over IPv4" or "RoCE v2 over IPv6"
	Chosen  bool
}

// Survey describes the host's ports, best first, as Open would find them with config.
// It makes no queue and registers no memory. Without ports it gives ErrNoDevice.
func Survey(config Config) ([]PortReport, error) {
	wishes, err := config.wishes()
	if err != nil {
		return nil, err
	}
	ports := listPorts()
	if len(ports) == 0 {
		return nil, noDevice()
	}
	reports := make([]PortReport, len(ports))
	for i, l := range ports {
		reports[i] = surveyPort(l, config)
	}
	for _, wish := range wishes {
		for i, l := range ports {
			if r := &reports[i]; l.grants(wish) && r.Problem == nil && !r.Chosen {
				r.Chosen = true
				break
			}
		}
	}
	return reports, nil
}

func surveyPort(l listing, config Config) PortReport {
	r := PortReport{Name: l.name(), State: l.state, LinkLayer: l.linkLayer, Gigabits: l.gigabits, NUMANode: l.node}
	var device cgo.Device
	if device, r.Problem = openDevice(l.device); r.Problem != nil {
		return r
	}
	defer device.Close()
	p := port{listing: l}
	r.Problem = p.inspect(device, config)
	r.MTU, r.LID, r.PartitionKey = p.MTU, int(p.LID), int(p.partitionKey)
	for _, g := range p.gids {
		kind := fabricOf(port{Port: p.Port, gid: g})
		r.GIDs = append(r.GIDs, GIDReport{Index: g.Index, Address: addressOf(g), Kind: kind.String(), Chosen: g == p.gid})
	}
	return r
}
