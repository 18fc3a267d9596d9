package rdma

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/Mellanox/rdmamap"

	"github.com/tryst/tryst/cgo"
)

const anyGID = -1

// A port is where this rank attaches to the fabric.
type port struct {
	device   string
	number   int
	gigabits float64
	cgo.Port
	gid cgo.GID

	partitionIndex, serviceLevel, trafficClass int
	// extra marks a port after the rank's first, which is there for bulk data.
	extra bool
}

// complete adds to path what this end alone decides.
func (p port) complete(path *cgo.Path) {
	path.SourceGID, path.PartitionIndex = p.gid.Index, p.partitionIndex
	path.ServiceLevel, path.TrafficClass = p.serviceLevel, p.trafficClass
}

func (p port) String() string {
	address := fmt.Sprintf("InfiniBand, LID %d", p.LID)
	if p.Ethernet {
		address = fmt.Sprintf("%s, GID %d", fabricOf(p), p.gid.Index) + " = " + netip.AddrFrom16(p.gid.Address).Unmap().String()
	}
	return fmt.Sprintf("%s port %d (%s, MTU %d, %g Gb/s)", p.device, p.number, address, p.MTU, p.gigabits)
}

// A wish restricts the search for a port. Zero fields, and anyGID, allow any.
type wish struct {
	device    string
	port, gid int
}

func parseWish(text string) (wish, error) {
	fields := strings.Split(text, ":")
	w := wish{device: fields[0], gid: anyGID}
	targets := []*int{&w.port, &w.gid}
	for i, field := range fields[1:] {
		n, err := strconv.ParseUint(field, 10, 8)
		if err != nil || i >= len(targets) || w.device == "" || i == 0 && n == 0 {
			return w, fmt.Errorf("%q is not DEVICE[:PORT[:GID-INDEX]], such as mlx5_0:1:3", text)
		}
		*targets[i] = int(n)
	}
	return w, nil
}

// findPort opens the fastest usable port that choice allows, or says what is
// wrong with each.
func findPort(choice string) (cgo.Device, port, error) {
	w, err := parseWish(choice)
	if err != nil {
		return nil, port{}, err
	}
	all := listPorts()
	if len(all) == 0 {
		return nil, port{}, fmt.Errorf("no RDMA device in %s: load the adapter's driver, or use another transport", rdmamap.RdmaClassDir)
	}
	var names, reasons []string
	for _, p := range all {
		name := fmt.Sprintf("%s:%d", p.device, p.number)
		names = append(names, name)
		if cmp.Or(w.device, p.device) != p.device || cmp.Or(w.port, p.number) != p.number {
			continue
		}
		device, err := cgo.Open(p.device)
		if err == nil {
			if err = p.inspect(device, w.gid); err == nil {
				return device, p, nil
			}
			err = errors.Join(err, device.Close())
		}
		reasons = append(reasons, name+": "+err.Error())
	}
	if len(reasons) == 0 {
		return nil, port{}, fmt.Errorf("no RDMA port is %q: this host has %s", choice, strings.Join(names, ", "))
	}
	return nil, port{}, errors.New(strings.Join(reasons, "; "))
}

// listPorts gives the host's ports, fastest first, without opening any.
func listPorts() []port {
	var ports []port
	for _, device := range rdmamap.GetRdmaDeviceList() {
		for _, name := range rdmamap.GetPorts(device) {
			number, err := strconv.Atoi(name)
			if err != nil {
				continue
			}
			p := port{device: device, number: number}
			// A port that is down may have no rate, and then comes last.
			rate, _ := os.ReadFile(filepath.Join(rdmamap.RdmaClassDir, device, rdmamap.RdmaPortsdir, name, "rate"))
			_, _ = fmt.Sscan(string(rate), &p.gigabits)
			ports = append(ports, p)
		}
	}
	slices.SortFunc(ports, func(a, b port) int {
		return cmp.Or(cmp.Compare(b.gigabits, a.gigabits), cmp.Compare(a.device, b.device), cmp.Compare(a.number, b.number))
	})
	return ports
}

// inspect fills in p's state and address, or says why p cannot be used.
func (p *port) inspect(device cgo.Device, gidIndex int) (err error) {
	limits := device.Limits()
	if limits.IWARP {
		return errors.New("iWARP devices are not supported: use InfiniBand, RoCE or the tcp transport")
	}
	if limits.ReceiveDepth < receiveSlots || limits.SendDepth < sendDepth || limits.CompletionDepth < completionDepth ||
		limits.ReadsIn < 1 || limits.ReadsOut < 1 {
		return fmt.Errorf("the device lacks RDMA read, a shared receive queue or deep enough queues (%+v): use the tcp transport", limits)
	}
	if p.Port, err = device.Port(p.number); err != nil {
		return err
	}
	if !p.Active {
		return errors.New("the port is down: check its cable and network interface, and on InfiniBand that a subnet manager runs")
	}
	gids, err := device.GIDs()
	if err != nil {
		return err
	}
	p.gid, err = chooseGID(gids, p.number, gidIndex)
	return err
}

// chooseGID picks the port's entry at index, or else the one that reaches furthest.
func chooseGID(gids []cgo.GID, portNumber, index int) (cgo.GID, error) {
	gids = slices.DeleteFunc(slices.Clone(gids), func(g cgo.GID) bool {
		// A route has one byte for the index.
		return g.Port != portNumber || g.Index > math.MaxUint8 || g.Address == [16]byte{} || index != anyGID && g.Index != index
	})
	switch {
	case len(gids) > 0:
		return slices.MinFunc(gids, func(a, b cgo.GID) int {
			return cmp.Or(cmp.Compare(gidRank(a), gidRank(b)), cmp.Compare(a.Index, b.Index))
		}), nil
	case index != anyGID:
		return cgo.GID{}, fmt.Errorf("the port has no GID %d: `ibv_devinfo -v` lists its entries", index)
	default:
		return cgo.GID{}, errors.New("the port has no GID: give its network interface an IP address")
	}
}

func gidRank(g cgo.GID) int {
	address := netip.AddrFrom16(g.Address).Unmap()
	switch {
	case !g.RoCEv2:
		return 3
	case address.IsLinkLocalUnicast():
		return 2
	case address.Is6():
		return 1
	default:
		return 0
	}
}
